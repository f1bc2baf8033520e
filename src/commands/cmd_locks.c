#include <errno.h>
#include <inttypes.h>

#include "base/system.h"
#include "commands/all_namespaces.h"
#include "commands/entry.h"
#include "lock/parents.h"
#include "lock/run_locked.h"
#include "store/file.h"
#include "store/tree/lock.h"
#include "store/tree/path.h"

#define HEADINGS "PATH\tID\tKIND\tMODE\tHOST\tPROCESS\t>AGE"
#define NO_LOCKS "No locks are held."

static const char *kind_name(enum eb_lock_kind kind)
{
	switch (kind) {
	case EB_LOCK_RANGES:
		return "fcntl";
	case EB_LOCK_FLOCK:
		return "flock";
	case EB_LOCK_TOTAL:
		return "http";
	case EB_LOCK_COMMAND:
		return "command";
	default:
		return "unknown";
	}
}

static bool is_exclusive(const struct eb_lock *lock)
{
	for (size_t i = 0; i < lock->range_count; i++) {
		if (lock->ranges[i].exclusive)
			return true;
	}
	return lock->kind == EB_LOCK_TOTAL;
}

/* The holder's clock may be ahead of ours. */
static int64_t age_seconds(const struct eb_lock *lock)
{
	return EB_MAX(eb_wall_ns() / EB_NS_PER_SECOND - lock->since_ns / EB_NS_PER_SECOND, 0);
}

static void add_ranges(json_t *list, const struct eb_lock *lock)
{

	for (size_t i = 0; i < lock->range_count; i++) {
		const struct eb_lock_range *range = &lock->ranges[i];
		json_t *object = eb_json_append(list);

		eb_json_number(object, "first", range->first);
		if (range->last >= INT64_MAX)
			json_object_set_new(object, "last", json_null());
		else
			eb_json_number(object, "last", range->last);
		eb_json_bool(object, "exclusive", range->exclusive);
	}
}

static void add_json(json_t *object, const char *path, const struct eb_lock *lock)
{
	eb_json_text(object, "path", path);
	eb_json_text(object, "id", lock->id);
	eb_json_text(object, "kind", kind_name(lock->kind));
	eb_json_bool(object, "exclusive", is_exclusive(lock));
	eb_json_text(object, "host", lock->host);
	eb_json_text(object, "process", lock->process);
	eb_json_number(object, "pid", lock->pid);
	eb_json_time(object, "since", lock->since_ns);
	eb_json_number(object, "age_seconds", (uint64_t)age_seconds(lock));
	add_ranges(eb_json_array(object, "ranges"), lock);
	eb_json_text(object, "info", lock->info);
}

/* `namespace_name` is NULL unless the table has a column for it. */
static void add_row(struct eb_table *table, const char *namespace_name, const char *path,
		    const struct eb_lock *lock)
{
	EB_AUTO_FREE char *process =
		lock->pid ? eb_format("%s[%" PRIu32 "]", lock->process, lock->pid)
			  : eb_strdup(lock->process);
	struct eb_short_text age = eb_text_duration(age_seconds(lock) * 1000);
	const char *mode = is_exclusive(lock) ? "exclusive" : "shared";
	const char *const cells[] = { namespace_name, path,	  lock->id, kind_name(lock->kind),
				      mode,	      lock->host, process,  age.text };

	eb_table_row(table, namespace_name ? cells : cells + 1);
}

/* `name` is NULL for all of the namespace's. */
static int list_locks(struct eb_store *store, const struct eb_name *name,
		      const char *namespace_name, json_t *list, struct eb_table *table,
		      struct eb_error *err)
{
	EB_CLEANUP(eb_locks_clear) struct eb_locks locks = { 0 };
	int r = eb_locks_list(eb_cli_ctx, store->meta, name, &locks, err);

	for (size_t i = 0; r == 0 && i < locks.count; i++) {
		EB_AUTO_FREE char *path = NULL;

		r = eb_path_of(eb_cli_ctx, store->meta, &locks.items[i].name, &path, err);
		if (r < 0)
			break;
		add_json(eb_json_append(list), path, &locks.items[i]);
		add_row(table, namespace_name, path, &locks.items[i]);
	}
	return r;
}

static int list_one(struct eb_store *store, json_t *item, struct eb_table *table, void *context,
		    struct eb_error *err)
{
	(void)context;
	return list_locks(store, NULL, eb_store_namespace(store), eb_json_array(item, "locks"),
			  table, err);
}

static int run_in_all(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_all_namespaces_clear)
	struct eb_all_namespaces all = {
		.access = EB_ACCESS_READ,
		.headings = "NAMESPACE\t" HEADINGS,
		.visit = list_one,
	};
	int r = eb_all_namespaces_visit(cli, &all, err);

	return r < 0 ? r : eb_all_namespaces_report(cli, &all, NO_LOCKS);
}

static int run_locks(struct eb_cli *cli, struct eb_error *err)
{
	if (eb_cli_has(cli, "all-namespaces"))
		return run_in_all(cli, err);

	EB_CLEANUP(eb_table_clear) struct eb_table table = eb_table_new(HEADINGS);
	json_auto_t *list = json_array();
	const char *path = eb_cli_argument(cli, 0);
	struct eb_store *store = NULL;
	struct eb_name name = { 0 };
	int r = eb_cli_store_for(cli, path ? path : "/", EB_ACCESS_READ, &store, err);

	if (r == 0 && path)
		r = eb_cli_find_name(store, path, &name, err);
	if (r == 0)
		r = list_locks(store, name.text[0] ? &name : NULL, NULL, list, &table, err);
	if (r == 0)
		eb_cli_print_list(cli, list, &table, NO_LOCKS);
	return r;
}

static int run_unlock(struct eb_cli *cli, struct eb_error *err)
{
	const char *path = eb_cli_argument(cli, 0);
	const char *id = eb_cli_argument(cli, 1);
	struct eb_store *store = NULL;
	struct eb_name name;
	int r = eb_cli_store_for(cli, path, EB_ACCESS_WRITE, &store, err);

	if (r == 0)
		r = eb_cli_find_name(store, path, &name, err);
	if (r < 0)
		return r;
	r = eb_lock_break(eb_cli_ctx, store->meta, &name, id, NULL, err);
	if (r == -ENOENT)
		return eb_error_set(err, r, "'%s' has no lock '%s'; 'etcdblob locks' lists the ids",
				    path, id);
	return eb_blame_path(path, r, err);
}

static int run_lock(struct eb_cli *cli, struct eb_error *err)
{
	EB_AUTO_FREE const char **command = NULL;
	const char *path = eb_cli_argument(cli, 0);
	int64_t wait_ms = EB_WAIT_FOREVER;
	struct eb_store *store = NULL;
	struct eb_made_parents made = { 0 };
	struct eb_name name;
	size_t count = 0;
	int r = eb_cli_duration(cli, "wait", &wait_ms, err);

	do {
		const char *word = eb_cli_argument(cli, count + 1);

		EB_PUSH(command, count, word);
	} while (command[count - 1]);
	if (r == 0)
		r = eb_cli_store_for(cli, path, EB_ACCESS_CREATE, &store, err);
	if (r != 0)
		return r;
	r = eb_parents_make(eb_cli_ctx, store, path, &name, &made, err);
	if (r == 0 && name.directory == 0)
		r = eb_error_set(err, -EINVAL,
				 "the top directory cannot be locked; name a file in it");
	if (r == 0)
		r = eb_run_locked(eb_cli_ctx, store, &name, wait_ms, command, err);
	eb_parents_settle(eb_cli_ctx, store, &made);
	return eb_blame_path(path, r, err);
}

const struct eb_command eb_cmd_locks[] = {
	{
		.name = "lock",
		.summary = "Run a command under a lock",
		.description =
			"Waits for the lock on PATH that mounts and Terraform use, runs COMMAND, "
			"and exits with its "
			"status. PATH need not exist. If the wait runs out, the status is 4.\n"
			"The command's own etcdblob calls save under the lock. If it is lost they "
			"fail, and the "
			"command gets SIGTERM and, two seconds later, SIGKILL.",
		.arguments = EB_ARGUMENTS(
			{ "PATH", "The file or bundle", EB_PLAIN },
			{ "COMMAND", "The program and its arguments, after --", EB_REPEATS }),
		.options = EB_OPTIONS(
			{ "wait", 0, "TIME", "Give up after this long; 0s: at once", EB_PLAIN }),
		.examples = EB_EXAMPLES(
			{ "lock certs/web -- ./renew.sh", "Renew on one host at a time" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_lock,
	},
	{
		.name = "locks",
		.summary = "List who holds locks",
		.description =
			"Lists each lock in the namespace, with its holder's host and process "
			"and its age. A mount's locks (fcntl, flock) and those of 'etcdblob lock' "
			"(command) free themselves when their "
			"holder dies. One taken through 'etcdblob serve' (http) stays until it is "
			"released.",
		.arguments = EB_ARGUMENTS({ "PATH", "Only this file's locks", EB_OPTIONAL }),
		.options = EB_OPTIONS(EB_ALL_NAMESPACES_OPTIONS),
		.examples = EB_EXAMPLES({ "locks prod/app.tfstate", "See who is in the way" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_locks,
	},
	{
		.name = "unlock",
		.summary = "Break one lock",
		.description =
			"Breaks the lock with this ID on PATH. Its holder can no longer save "
			"under it. A wrong ID changes nothing, and exits 3.",
		.arguments =
			EB_ARGUMENTS({ "PATH", "The locked file", EB_PLAIN },
				     { "ID", "The lock, as 'etcdblob locks' lists it", EB_PLAIN }),
		.examples = EB_EXAMPLES({ "unlock prod/app.tfstate 5f3a9c01d2e4b687",
					  "Break a lock whose holder is stuck" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_unlock,
	},
	{ 0 },
};
