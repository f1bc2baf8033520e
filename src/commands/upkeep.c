#include "commands/upkeep.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/spawn.h"
#include "base/text.h"
#include "store/space/auto_gc.h"
#include "store/store.h"

struct environment {
	char **items; /* ends with NULL */
	size_t count;
};

static void environment_clear(struct environment *environment)
{
	for (size_t i = 0; i < environment->count; i++)
		eb_secret_set(&environment->items[i], NULL);
	free(environment->items);
}

/* Ours, with the settings as they were resolved in place of all that they were resolved from. But
 * only its own context can say that a cluster is private. */
static struct environment environment_for(const struct eb_target *target, const char *context)
{
	struct environment made = { 0 };
	bool is_private = target->store.private_cluster;

	for (char *const *each = environ; *each; each++)
		if (!eb_starts_with(*each, "ETCD") &&
		    (is_private || !eb_starts_with(*each, "XDG_CONFIG_HOME=")))
			EB_PUSH(made.items, made.count, eb_strdup(*each));
	if (!is_private)
		EB_PUSH(made.items, made.count, eb_strdup("XDG_CONFIG_HOME=/nonexistent"));
	else if (context)
		EB_PUSH(made.items, made.count, eb_format("ETCDBLOB_CONTEXT=%s", context));
	for (enum eb_setting each = 0; each < EB_SETTING_COUNT; each++) {
		const char *variable = eb_setting_variable(each);
		const char *value = target->values.of[each];

		if (variable && value && each != EB_SETTING_PASSWORD_FILE &&
		    !(is_private && each == EB_SETTING_ENDPOINTS))
			EB_PUSH(made.items, made.count, eb_format("%s=%s", variable, value));
	}
	EB_PUSH(made.items, made.count, NULL);
	return made;
}

/* A key that came through a pipe cannot be read by another process. */
static bool has_only_files(const struct eb_target *target)
{
	for (enum eb_setting each = 0; each < EB_SETTING_COUNT; each++) {
		const char *value = target->values.of[each];

		if (value && eb_setting_is_path(each) && each != EB_SETTING_PASSWORD_FILE &&
		    !eb_file_can_reread(value))
			return false;
	}
	return true;
}

static bool start_gc(struct eb_cli *cli)
{
	EB_AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
	struct eb_target *target = NULL;

	if (!program || eb_cli_target(cli, &target, NULL) < 0 || !has_only_files(target))
		return false;

	EB_CLEANUP(environment_clear)
	struct environment environment = environment_for(target, eb_cli_context_name(cli));
	/* The path of a socket may be relative. */
	bool has_socket = target->etcd.endpoints && strstr(target->etcd.endpoints, "unix");
	const struct eb_spawn_options options = { .streams = { -1, -1, -1 },
						  .folder = has_socket ? NULL : "/",
						  .detached = true };

	return eb_spawn(EB_WORDS(program, "gc", "--auto"), environment.items, &options,
			&(pid_t){ 0 }, NULL) == 0;
}

void eb_cli_upkeep(struct eb_cli *cli, struct eb_store *store)
{
	if (eb_collect_if_quick(eb_cli_ctx, store->space) == EB_PASS_IS_LONG && !start_gc(cli))
		(void)eb_collect_claimed(eb_cli_ctx, store->space, NULL);
}
