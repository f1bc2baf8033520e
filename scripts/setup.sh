# shellcheck shell=bash
# What quickstart, test and .ci/run share: installing what scripts/packages lists, and building.

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/etcdblob
system_root=${system_root:-} # where tests keep a stand-in for /

say() {
	printf '%s\n' "$*" >&2
}

die() {
	say "${0##*/}: $*"
	exit 1
}

in_ci() {
	[[ ${CI:-false} != false && ${CI:-0} != 0 ]]
}

as_root() {
	if [[ $(id -u) == 0 ]]; then
		"$@"
	else
		sudo "$@"
	fi
}

# listed PURPOSE...: the lines of the package list for these purposes, without the first word.
listed() {
	local purpose rest
	while read -r purpose rest; do
		if [[ -n $rest && " $* " == *" $purpose "* ]]; then
			printf '%s\n' "$rest"
		fi
	done <"$repository/scripts/packages"
}

is_installed() {
	# shellcheck disable=SC2016 # dpkg's variable, not the shell's
	[[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]] ||
		{ [[ $1 == etcd-server ]] && command -v etcd >/dev/null; }
}

apt_get() {
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@" \
		</dev/null >&2
}

# Debian starts a system service for each of these packages, which nobody asked for.
declare -A service_of=(
	[etcd-server]=etcd [nginx-light]=nginx [postgresql]=postgresql [prometheus]=prometheus
)

# One that is there before the package is the user's own, and may be serving.
has_service() {
	local file owner
	for file in /{etc,run,lib,usr/lib,usr/local/lib}/systemd/system/"$1".service "/etc/init.d/$1"; do
		[[ -f $system_root$file ]] || continue
		# A package that was removed but not purged leaves its init script.
		if ! owner=$(dpkg-query -S "$file" 2>/dev/null) || is_installed "${owner%%:*}"; then
			return 0
		fi
	done
	return 1
}

install_without_services() (
	services=()
	for package; do
		service=${service_of[$package]:-}
		[[ -z $service ]] || has_service "$service" || services+=("$service")
	done
	trap 'for service in "${services[@]}"; do
		if [[ -d /run/systemd/system ]]; then as_root systemctl --quiet unmask --runtime "$service"; fi
		as_root update-rc.d "$service" disable 2>/dev/null || true
		as_root service "$service" stop >/dev/null 2>&1 || true
	done' EXIT
	if [[ -d /run/systemd/system ]] && ((${#services[@]})); then
		as_root systemctl --quiet mask --runtime "${services[@]}"
	fi
	apt_get install -y --no-install-recommends "$@"
)

# install_debian_packages PURPOSE...
install_debian_packages() {
	local package missing=()
	if ! command -v apt-get >/dev/null; then
		say "This system has no apt-get: install what scripts/packages lists, if the build fails."
		return
	fi
	for package in $(listed "$@"); do
		is_installed "$package" || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	if [[ $(id -u) != 0 ]] && ! command -v sudo >/dev/null; then
		die "as root, run: apt-get install ${missing[*]}"
	fi
	say "Installing ${missing[*]}"
	apt_get update || say "Some package lists could not be fetched; trying with the rest."
	install_without_services "${missing[@]}"
}

# install_conda_packages PURPOSE... puts programs that Debian lacks on the PATH. Without them, their
# tests are skipped.
install_conda_packages() {
	local package program folder
	while read -r package program; do
		folder=$cache/tools/$package
		command -v "$program" >/dev/null && continue
		if [[ ! -x $folder/bin/$program ]] && command -v micromamba >/dev/null; then
			say "Installing $package from conda-forge into $folder"
			rm -rf "$folder"
			micromamba create -q -y -p "$folder" -c conda-forge "$package" </dev/null >&2 || true
		fi
		if [[ -x $folder/bin/$program ]]; then
			export PATH=$PATH:$folder/bin
		elif in_ci; then
			die "the tests need $program: install it, or micromamba to fetch it"
		else
			say "$program is not installed, so its tests will be skipped."
		fi
	done < <(listed "$@")
}

install_conda_tools() {
	install_conda_packages conda
}

# configure FOLDER [MESON OPTION...]. Doing so again finds new test files.
configure() {
	local output again=()
	if [[ -f $1/build.ninja ]]; then
		again=(--reconfigure)
	fi
	if ! output=$(meson setup "${again[@]}" "${@:2}" "$1" "$repository" 2>&1); then
		say "$output"
		return 1
	fi
}

# run_tests FOLDER LOG [MESON TEST ARGUMENT...] leaves FOLDER/meson-logs/LOG.json for count-tests.
run_tests() {
	rm -f "$1/meson-logs/$2.json"
	ninja -C "$1" >&2 &&
		meson test -C "$1" --no-rebuild --print-errorlogs --logbase "$2" "${@:3}"
}
