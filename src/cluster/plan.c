#include "cluster/plan.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/file.h"
#include "base/system.h"
#include "cluster/network.h"

#define PLAN_FILE "cluster.json"
#define LOWER_CASE_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define DEFAULT_QUOTA (UINT64_C(8) * EB_GIB)
#define LEAST_QUOTA EB_MIB

enum {
	PLAN_FORMAT = 1,
	MAX_NAME = 40,
	DEFAULT_MEMBERS = 3,
};

static bool is_cluster_name(const char *name)
{
	size_t length = strlen(name);

	return length <= MAX_NAME && strspn(name, LOWER_CASE_AND_DIGITS) > 0 &&
	       strspn(name, LOWER_CASE_AND_DIGITS "._-") == length;
}

int eb_plan_locate(struct eb_plan *plan, const char *name, struct eb_error *err)
{
	EB_AUTO_FREE char *clusters = NULL;

	if (!is_cluster_name(name))
		return eb_error_set(err, -EINVAL,
				    "\"%s\" cannot name a cluster: use up to %d letters, digits, "
				    "dots, dashes and underscores, starting with a letter or digit",
				    name, MAX_NAME);

	int r = eb_state_folder("clusters", &clusters, err);

	if (r < 0)
		return r;
	plan->name = name;
	plan->secured = strcmp(name, EB_LOCAL_CLUSTER) != 0;
	plan->folder = eb_format("%s/%s", clusters, name);
	for (size_t i = 0; i < EB_CLUSTER_MAX_MEMBERS; i++)
		plan->member_folders[i] = eb_format("%s/m%zu", plan->folder, i + 1);
	plan->ca_folder = eb_format("%.*s/ca", (int)(strrchr(clusters, '/') - clusters), clusters);
	return 0;
}

void eb_plan_clear(struct eb_plan *plan)
{
	eb_close_auto(&plan->lock);
	free(plan->folder);
	free(plan->ca_folder);
	for (size_t i = 0; i < EB_CLUSTER_MAX_MEMBERS; i++)
		free(plan->member_folders[i]);
	*plan = (struct eb_plan){ .lock = -1 };
}

static bool holds(const struct eb_plan *plan, const char *name)
{
	EB_AUTO_FREE char *path = eb_format("%s/%s", plan->folder, name);

	return access(path, F_OK) == 0 || errno != ENOENT;
}

int eb_plan_exists(const struct eb_plan *plan, struct eb_error *err)
{
	if (holds(plan, PLAN_FILE) || holds(plan, "m1"))
		return 0;
	return eb_error_set(err, -ENOENT,
			    "there is no cluster named %s; 'etcdblob cluster ls' lists them",
			    plan->name);
}

int eb_lock_folder(const char *folder, struct eb_error *err)
{
	for (;;) {
		struct stat held;
		struct stat named;
		int r = eb_make_private_folder(folder, err);

		if (r < 0)
			return r;

		EB_AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

		if (fd < 0 || flock(fd, LOCK_EX) < 0 || fstat(fd, &held) < 0) {
			if (errno == EINTR || errno == ENOENT)
				continue;
			return eb_error_errno(err, "cannot lock %s", folder);
		}
		/* Whoever had the lock before us may have removed the folder. */
		if (stat(folder, &named) < 0 || named.st_ino != held.st_ino)
			continue;
		if (held.st_uid != geteuid())
			return eb_error_set(err, -EPERM,
					    "%s belongs to another user; run as that user, or set "
					    "XDG_STATE_HOME to a folder of your own",
					    folder);
		if ((held.st_mode & 077) && fchmod(fd, 0700) < 0)
			return eb_error_errno(err, "cannot make %s private", folder);
		r = fd;
		fd = -1;
		return r;
	}
}

static bool parse_ports(struct eb_plan *plan, const json_t *ports, size_t members)
{
	if (!json_is_array(ports) || json_array_size(ports) != (plan->secured ? 2 * members : 0))
		return false;
	for (size_t i = 0; i < json_array_size(ports); i++) {
		json_int_t port = json_integer_value(json_array_get(ports, i));

		if (port < 1 || port > UINT16_MAX)
			return false;
		plan->ports[i] = (uint16_t)port;
	}
	return true;
}

int eb_plan_parse(struct eb_plan *plan, struct eb_span json, struct eb_error *err)
{
	json_error_t problem;
	json_auto_t *root = json_loadb((const char *)json.data, json.size, 0, &problem);
	json_int_t members = 0;
	json_int_t quota = 0;
	json_t *ports = NULL;
	const char *id = NULL;
	const char *listen = NULL;
	uint8_t id_bytes[sizeof(plan->id) / 2];

	if (json_integer_value(json_object_get(root, "format")) > PLAN_FORMAT)
		return eb_error_set(err, EB_E_TOO_NEW, "a newer release of etcdblob wrote it");
	if (!root ||
	    json_unpack_ex(root, &problem, 0, "{s:s, s:I, s:s, s:I, s:o}", "id", &id, "members",
			   &members, "listen", &listen, "quota", &quota, "ports", &ports) < 0)
		return eb_error_set(err, EB_E_CORRUPT, "%s", problem.text);
	if (members < 1 || members > (plan->secured ? EB_CLUSTER_MAX_MEMBERS : 1) ||
	    quota < (json_int_t)LEAST_QUOTA || strlen(listen) >= sizeof(plan->listen) ||
	    !eb_hex_decode(id, id_bytes, sizeof(id_bytes)) ||
	    !parse_ports(plan, ports, (size_t)members))
		return eb_error_set(err, EB_E_CORRUPT, "a setting is out of range");
	plan->member_count = (size_t)members;
	plan->quota = (uint64_t)quota;
	memcpy(plan->id, id, sizeof(plan->id));
	memcpy(plan->listen, listen, strlen(listen) + 1);
	return 0;
}

int eb_plan_load(struct eb_plan *plan, struct eb_error *err)
{
	EB_AUTO_FREE char *path = eb_format("%s/" PLAN_FILE, plan->folder);
	EB_CLEANUP(eb_buf_clear) struct eb_buf json = { 0 };
	int r = eb_plan_exists(plan, err);

	if (r < 0)
		return r;
	r = eb_file_read(path, 64 * EB_KIB, &json, err);
	/* The data of "local" depends on nothing in its plan. Others need their peers' ports. */
	if (r == -ENOENT && !plan->secured)
		return r;
	if (r == 0)
		r = eb_text_normalize(&json, err);
	if (r == 0)
		r = eb_plan_parse(plan, eb_buf_span(&json), err);
	if (r < 0)
		return eb_error_wrap(err, r == -ENOENT || r == -EINVAL ? EB_E_CORRUPT : r,
				     "the cluster's data is untouched, but %s needs repair", path);
	return 0;
}

int eb_plan_save(const struct eb_plan *plan, struct eb_error *err)
{
	EB_AUTO_FREE char *path = eb_format("%s/" PLAN_FILE, plan->folder);
	json_t *ports = eb_must(json_array());

	for (size_t i = 0; plan->secured && i < 2 * plan->member_count; i++)
		json_array_append_new(ports, json_integer(plan->ports[i]));

	json_auto_t *root =
		eb_must(json_pack("{s:i, s:s, s:i, s:s, s:I, s:o}", "format", PLAN_FORMAT, "id",
				  plan->id, "members", (int)plan->member_count, "listen",
				  plan->listen, "quota", (json_int_t)plan->quota, "ports", ports));
	EB_AUTO_FREE char *json = eb_must(json_dumps(root, JSON_INDENT(2)));
	EB_AUTO_FREE char *text = eb_format("%s\n", json);

	return eb_file_replace(path, eb_span_text(text), 0600, err);
}

int eb_cluster_exists(const char *name, struct eb_error *err)
{
	EB_PLAN(plan);
	int r = eb_plan_locate(&plan, name, err);

	return r < 0 ? r : eb_plan_exists(&plan, err);
}

int eb_cluster_list(char ***names, size_t *count, struct eb_error *err)
{
	EB_AUTO_FREE char *clusters = NULL;
	EB_AUTO_FREE struct dirent **entries = NULL;
	int r = eb_state_folder("clusters", &clusters, err);

	*names = NULL;
	*count = 0;
	if (r < 0)
		return r;

	int found = scandir(clusters, &entries, NULL, alphasort);

	if (found < 0)
		return eb_error_errno(err, "cannot list %s", clusters);
	for (int i = 0; i < found; i++) {
		if (eb_cluster_exists(entries[i]->d_name, NULL) == 0)
			EB_PUSH(*names, *count, eb_strdup(entries[i]->d_name));
		free(entries[i]);
	}
	return 0;
}

static bool shares_a_port(const struct eb_plan *plan, const char *other_name)
{
	EB_PLAN(other);

	if (eb_plan_locate(&other, other_name, NULL) < 0 || eb_plan_load(&other, NULL) < 0)
		return false;
	for (size_t i = 0; i < 2 * plan->member_count; i++)
		for (size_t j = 0; j < 2 * other.member_count; j++)
			if (plan->ports[i] == other.ports[j])
				return true;
	return false;
}

/* A stopped cluster's ports look free, but are not ours to take. */
static int choose_ports(struct eb_plan *plan, struct eb_error *err)
{
	char **others = NULL;
	size_t count = 0;
	int r = eb_cluster_list(&others, &count, err);

	for (bool taken = true; taken && r == 0;) {
		r = eb_ports_choose(plan->ports, 2 * plan->member_count, err);
		taken = false;
		for (size_t i = 0; i < count && !taken; i++)
			taken = shares_a_port(plan, others[i]);
	}
	eb_free_strings(others, count);
	return r;
}

static int check_options(const struct eb_plan *plan, const struct eb_cluster_options *options,
			 struct eb_error *err)
{
	if (!plan->secured && (options->members > 1 || options->listen || options->renew))
		return eb_error_set(
			err, -EINVAL,
			"the cluster named local is one member on a unix socket; choose "
			"another name for more members, a network address or TLS");
	if (options->members > EB_CLUSTER_MAX_MEMBERS)
		return eb_error_set(err, -EINVAL, "a cluster has from 1 to %d members",
				    EB_CLUSTER_MAX_MEMBERS);
	if (options->members && plan->member_count && options->members != plan->member_count)
		return eb_error_set(err, -EINVAL,
				    "cluster %s was made with --members %zu, which cannot change; "
				    "make a cluster of another name and copy the files to it",
				    plan->name, plan->member_count);
	if (options->quota && (options->quota < LEAST_QUOTA || options->quota > INT64_MAX))
		return eb_error_set(err, -EINVAL,
				    "a quota of %s is out of range; give a size such as 2GiB",
				    eb_text_size(options->quota).text);
	if (options->listen && strlen(options->listen) >= sizeof(plan->listen))
		return eb_error_set(err, -EINVAL, "the host to listen on is too long for a name");
	return 0;
}

int eb_plan_apply(struct eb_plan *plan, const struct eb_cluster_options *options,
		  struct eb_error *err)
{
	int r = check_options(plan, options, err);

	if (r < 0)
		return r;
	if (plan->member_count == 0) {
		uint64_t id = eb_random_u64();
		size_t usual = plan->secured ? DEFAULT_MEMBERS : 1;

		eb_hex_encode(&id, sizeof(id), plan->id);
		plan->member_count = options->members ? options->members : usual;
		plan->quota = DEFAULT_QUOTA;
		if (plan->secured) {
			memcpy(plan->listen, EB_LOOPBACK, sizeof(EB_LOOPBACK));
			r = choose_ports(plan, err);
		}
	}
	if (options->quota)
		plan->quota = options->quota;
	if (options->listen) {
		const char *host = options->listen;
		int length = (int)strlen(host);
		bool bracketed = host[0] == '[' && host[length - 1] == ']';

		(void)snprintf(plan->listen, sizeof(plan->listen), "%.*s",
			       bracketed ? length - 2 : length, bracketed ? host + 1 : host);
	}
	return r;
}

static bool suits_an_endpoint(const char *path)
{
	struct sockaddr_un address;

	return strlen(path) < sizeof(address.sun_path) &&
	       path[strspn(path, LOWER_CASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ/._-:")] == '\0';
}

static char *link_folder(void)
{
	/* Not XDG_RUNTIME_DIR, which goes at logout while a mount may still need to reconnect. */
	return eb_format("/tmp/etcdblob-%u", geteuid());
}

static char *link_path(const char *member_folder)
{
	EB_AUTO_FREE char *links = link_folder();
	uint8_t digest[SHA256_DIGEST_LENGTH];
	char hex[25];

	SHA256((const uint8_t *)member_folder, strlen(member_folder), digest);
	eb_hex_encode(digest, sizeof(hex) / 2, hex);
	return eb_format("%s/%s", links, hex);
}

int eb_plan_socket(const struct eb_plan *plan, char **path, struct eb_error *err)
{
	const char *member = plan->member_folders[0];
	EB_AUTO_FREE char *direct = eb_format("%s/" EB_CLIENT_SOCKET, member);

	if (suits_an_endpoint(direct)) {
		*path = EB_TAKE(direct);
		return 0;
	}

	EB_AUTO_FREE char *links = link_folder();
	EB_AUTO_FREE char *link = link_path(member);
	struct stat status;

	if ((mkdir(links, 0700) < 0 && errno != EEXIST) || lstat(links, &status) < 0)
		return eb_error_errno(err, "cannot create %s", links);
	if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 077))
		return eb_error_set(err, -EPERM,
				    "%s is not a private folder of yours; remove it, or set "
				    "XDG_STATE_HOME to a short path without spaces",
				    links);
	if (symlink(member, link) < 0 && errno != EEXIST)
		return eb_error_errno(err, "cannot create %s", link);
	*path = eb_format("%s/" EB_CLIENT_SOCKET, link);
	return 0;
}

void eb_plan_remove_socket_link(const struct eb_plan *plan)
{
	EB_AUTO_FREE char *link = link_path(plan->member_folders[0]);

	unlink(link);
}

int eb_plan_endpoint(const struct eb_plan *plan, size_t member, char **endpoint,
		     struct eb_error *err)
{
	EB_AUTO_FREE char *socket = NULL;
	int r = plan->secured ? 0 : eb_plan_socket(plan, &socket, err);

	if (r < 0)
		return r;
	*endpoint = socket ? eb_format("unix://%s", socket)
			   : eb_https_url(EB_LOOPBACK, eb_plan_client_port(plan, member));
	return 0;
}
