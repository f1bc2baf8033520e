#include "fuse/model/options.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

/* mount.fuse3 adds "dev" and "suid" unasked. They are ignored, because anyone who may write to
 * etcd could otherwise become root here. */
static const char *const ignored[] = {
	"defaults",
	"auto",
	"noauto",
	"user",
	"nouser",
	"users",
	"owner",
	"group",
	"nofail",
	"-netdev",
	"comment",
	"dev",
	"nodev",
	"suid",
	"nosuid",
	"async",
	"atime",
	"noatime",
	"diratime",
	"relatime",
	"norelatime",
	"nodiratime",
	"strictatime",
	"lazytime",
	"nonempty",
	"dirsync",
	"nolazytime",
	"nostrictatime",
	"default-permissions",
};

static bool is_ignored(const char *name)
{
	for (size_t i = 0; i < EB_COUNT(ignored); i++) {
		if (strcmp(name, ignored[i]) == 0)
			return true;
	}
	return name[0] == '\0' || strncmp(name, "x-", 2) == 0;
}

static int parse_id(const char *name, const char *value, uint32_t *id, struct eb_error *err)
{
	uint64_t number = 0;

	if (!value || eb_parse_u64(value, &number, NULL) < 0 || number >= UINT32_MAX)
		return eb_error_set(err, -EINVAL,
				    "the mount option %s needs a number, as in %s=1000", name,
				    name);
	*id = (uint32_t)number;
	return 0;
}

/* -ENOENT if the option is not ours. */
static int apply(const char *name, const char *value, struct eb_mount_options *options,
		 struct eb_error *err)
{
	const struct {
		const char *name;
		bool *field;
		bool setting;
	} switches[] = {
		{ "ro", &options->read_only, true },
		{ "read-only", &options->read_only, true },
		{ "rw", &options->read_only, false },
		{ "allow-other", &options->allow_other, true },
		{ "allow-root", &options->allow_root, true },
		{ "noexec", &options->no_exec, true },
		{ "exec", &options->no_exec, false },
		{ "nohistory", &options->no_history, true },
		{ "publish-partial", &options->publish_partial, true },
	};

	for (size_t i = 0; i < EB_COUNT(switches); i++) {
		if (strcmp(name, switches[i].name) != 0)
			continue;
		if (value)
			return eb_error_set(err, -EINVAL, "the mount option %s takes no value",
					    name);
		*switches[i].field = switches[i].setting;
		return 0;
	}
	if (strcmp(name, "uid") == 0) {
		options->show_uid = true;
		return parse_id(name, value, &options->uid, err);
	}
	if (strcmp(name, "gid") == 0) {
		options->show_gid = true;
		return parse_id(name, value, &options->gid, err);
	}
	/* With a value, "user" is etcd's user rather than fstab's permission. */
	return is_ignored(name) && !(value && strcmp(name, "user") == 0) ? 0 : -ENOENT;
}

/* Copies the option at *list to `item`, which is long enough, and steps past its comma. */
static int take_item(const char **list, char *item, struct eb_error *err)
{
	const char *at = *list;
	bool quoted = false;

	for (; *at && (quoted || *at != ','); at++) {
		if (*at == '"') {
			quoted = !quoted;
			continue;
		}
		if (*at == '\\' && at[1])
			at++;
		*item++ = *at;
	}
	*item = '\0';
	*list = *at ? at + 1 : at;
	return quoted ? eb_error_set(err, -EINVAL, "a quote in the mount options is not closed")
		      : 0;
}

int eb_mount_options_parse(const char *list, struct eb_mount_options *options,
			   eb_other_option *other, void *context, struct eb_error *err)
{
	EB_AUTO_FREE char *name = eb_alloc(strlen(list) + 1, 1);

	while (*list) {
		int r = take_item(&list, name, err);

		if (r < 0)
			return r;

		char *value = strchr(name, '=');

		if (value)
			*value++ = '\0';
		for (char *at = eb_trim(name); *at; at++)
			*at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
		r = apply(name, value, options, err);
		if (r == -ENOENT && other)
			r = other(name, value, context, err);
		if (r == -ENOENT)
			return eb_error_set(
				err, -EINVAL,
				"unknown mount option '%s'; see 'etcdblob mount --help'", name);
		if (r < 0)
			return r;
	}
	return 0;
}
