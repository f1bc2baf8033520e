#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "commands/entry.h"
#include "commands/home.h"
#include "store/file.h"
#include "store/tree/path.h"
#include "sync/pass.h"
#include "sync/source.h"

/* What every sync command works with. */
struct session {
	struct eb_home home;
	struct eb_site *site;
	struct eb_store *store;
	char *path; /* the argument, tidied, or NULL */
	struct eb_sync_report report;
};

static void session_clear(struct session *session)
{
	eb_sync_report_clear(&session->report);
	eb_site_close(session->site);
	eb_cli_home_clear(&session->home);
	free(session->path);
}

static int begin(struct eb_cli *cli, const char *path, bool read_only, struct session *session,
		 struct eb_error *err)
{
	int r = path ? eb_path_check_given(path, err) : 0;

	session->path = path ? eb_path_tidy(path) : NULL;
	if (r == 0 && path && !*session->path)
		r = eb_error_set(
			err, -EINVAL,
			"the top directory cannot be synced; name a file or directory in it");
	if (r == 0)
		r = eb_cli_home(cli, &session->home, err);
	session->home.store.read_only = read_only;
	if (r == 0)
		r = eb_site_open(&session->home, EB_HOME_CONTEXT, &session->site, err);
	if (r < 0)
		return r;
	return eb_site_store(eb_cli_ctx, session->site, session->home.store.namespace_name,
			     &session->store, err);
}

static bool concerns(const struct eb_copy_row *row, const char *path)
{
	return !path || !*row->path || strcmp(row->path, path) == 0;
}

/* The rule stands whatever becomes of this pass, so trouble is only a warning. */
static int apply_now(struct session *session, struct eb_error *err)
{
	int r = eb_sync_everywhere(eb_cli_ctx, &session->home, false, &session->report, err);

	if (r < 0)
		return eb_error_wrap(err, r,
				     "the rule is changed, but 'etcdblob agent' must apply it");
	for (size_t i = 0; i < session->report.count; i++) {
		const struct eb_copy_row *row = &session->report.rows[i];
		EB_AUTO_FREE char *text = eb_copy_text(row);

		if (!concerns(row, session->path))
			continue;
		if (row->state != EB_COPY_CURRENT && row->state != EB_COPY_REMOVED)
			eb_log(EB_LOG_WARNING, "%s", text);
		else if (isatty(STDERR_FILENO))
			eb_remark("%s", text);
	}
	return 0;
}

static int add_contexts(const char *list, struct eb_context_set *contexts, struct eb_error *err)
{
	EB_AUTO_FREE char *copy = eb_strdup(list);

	for (char *rest = copy; rest;) {
		const char *name = eb_trim(strsep(&rest, ","));

		if (!*name || strlen(name) > EB_NAME_MAX)
			return eb_error_set(err, -EINVAL,
					    "--contexts takes names with commas between them; "
					    "'etcdblob context ls' lists them");
		if (eb_context_set_has(contexts, name))
			return eb_error_set(err, -EINVAL,
					    "--contexts names the same cluster twice, as '%s'",
					    name);
		if (contexts->count == EB_CONTEXTS_MAX)
			return eb_error_set(err, -EINVAL, "a rule can have up to %d contexts",
					    EB_CONTEXTS_MAX);
		eb_context_set_add(contexts, name);
	}
	return 0;
}

static int rule_from_options(const struct eb_cli *cli, struct eb_rule *rule, struct eb_error *err)
{
	const char *selector = eb_cli_value(cli, "selector");
	bool everywhere = eb_cli_has(cli, "all-namespaces");
	int r = 0;

	if (selector && everywhere)
		return eb_error_set(err, -EINVAL,
				    "give either --selector or --all-namespaces, not both");
	for (size_t i = 0; r == 0 && eb_cli_value_at(cli, "contexts", i); i++)
		r = add_contexts(eb_cli_value_at(cli, "contexts", i), &rule->contexts, err);
	rule->path = eb_path_tidy(eb_cli_argument(cli, 0));
	rule->allow_plaintext = eb_cli_has(cli, "allow-plaintext");
	if (r == 0 && !selector && !everywhere && rule->contexts.count == 0)
		return eb_error_set(err, -EINVAL,
				    "the rule has no target; say where copies go, with --selector, "
				    "--contexts or --all-namespaces");
	if (r < 0 || (!selector && !everywhere))
		return r;
	rule->selector_text = eb_strdup(selector ? selector : "");
	r = eb_selector_parse(rule->selector_text, &rule->selector, err);
	/* As from a variable that is not set. */
	if (r == 0 && selector && rule->selector.count == 0)
		return eb_error_set(err, -EINVAL,
				    "an empty selector would match every namespace; give "
				    "--all-namespaces if that is meant");
	return r;
}

static int check_source(const struct session *session, const char *given, struct eb_error *err)
{
	EB_CLEANUP(eb_sync_source_clear) struct eb_sync_source source = { 0 };
	int r = eb_sync_source_look(eb_cli_ctx, session->store, session->path, &source, err);

	/* As it was typed, since "a/" never means the file a. */
	if (r == 0 && source.state == EB_SOURCE_PRESENT)
		return eb_resolve(eb_cli_ctx, session->store->meta, given, 0,
				  &(struct eb_name){ 0 }, err);
	if (r < 0)
		return r;
	if (source.state == EB_SOURCE_NOT_A_FILE)
		return eb_error_set(err, -EINVAL,
				    "only a file or a directory can be synced; name one");
	if (source.state == EB_SOURCE_A_COPY)
		return eb_error_set(err, -EEXIST,
				    "it is itself a copy; widen the rule of its source, which "
				    "'etcdblob stat' names");
	return eb_error_set(err, -ENOENT, "no such file; save it first");
}

static int run_set(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(session_clear) struct session session = { 0 };
	EB_CLEANUP(eb_rule_clear) struct eb_rule rule = { 0 };
	const char *path = eb_cli_argument(cli, 0);
	int r = rule_from_options(cli, &rule, err);

	if (r == 0)
		r = begin(cli, path, false, &session, err);
	if (r == 0)
		r = eb_blame_path(path, check_source(&session, eb_cli_argument(cli, 0), err), err);
	if (r == 0 && rule.contexts.count > 0)
		r = eb_sync_check_contexts(eb_cli_ctx, &session.home, &rule.contexts, err);
	if (r == 0)
		r = eb_rule_write(eb_cli_ctx, session.store, &rule, err);
	session.home.trusts_plain = eb_cli_has(cli, "trust-plain");
	session.home.trusted_path = session.path; /* the pass applies every other rule too */
	return r < 0 ? r : apply_now(&session, err);
}

static int run_unset(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(session_clear) struct session session = { 0 };
	const char *path = eb_cli_argument(cli, 0);
	int r = begin(cli, path, false, &session, err);

	if (r == 0)
		r = eb_blame_path(
			path, eb_rule_delete(eb_cli_ctx, session.store, session.path, err), err);
	return r < 0 ? r : apply_now(&session, err);
}

static int run_resume(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(session_clear) struct session session = { 0 };
	EB_CLEANUP(eb_rule_clear) struct eb_rule rule = { 0 };
	const char *path = eb_cli_argument(cli, 0);
	int r = begin(cli, path, false, &session, err);

	if (r == 0 && path)
		r = eb_blame_path(path,
				  eb_rule_read(eb_cli_ctx, session.store, session.path, &rule, err),
				  err);
	if (r == 0)
		r = eb_pause_end(eb_cli_ctx, session.store, session.path, err);
	return r < 0 ? r : apply_now(&session, err);
}

static int run_forget(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(session_clear) struct session session = { 0 };
	EB_CLEANUP(eb_rules_clear) struct eb_rules rules = { 0 };
	const char *context = eb_cli_argument(cli, 0);
	int r = begin(cli, NULL, false, &session, err);

	if (r == 0)
		r = eb_rules_read(eb_cli_ctx, session.store, &rules, err);
	if (r < 0)
		return r;
	for (size_t i = 0; i < rules.count; i++)
		if (eb_context_set_has(&rules.items[i].contexts, context))
			return eb_error_set(err, -EBUSY,
					    "%s is still synced to '%s'; change that first, with "
					    "'etcdblob sync set' or 'etcdblob sync unset'",
					    rules.items[i].path, context);

	bool known = eb_context_set_has(&rules.used, context);

	for (size_t i = 0; *context && r == 0 && i < rules.past_count; i++) {
		if (strcasecmp(rules.pasts[i].context, context) != 0)
			continue;
		known = true;
		r = eb_past_delete(eb_cli_ctx, session.store, &rules.pasts[i], err);
	}
	if (r < 0)
		return r;
	if (!*context || !known)
		return eb_error_set(err, -ENOENT, "no copies are left to remove in context '%s'",
				    context);
	return eb_sync_record_use(eb_cli_ctx, session.store, context, false, err);
}

struct status {
	const struct session *session;
	const struct eb_pause *pause;
	json_t *list;
	struct eb_table table;
	bool in_step;
};

static json_t *describe_rule(struct status *status, const char *path,
			     const struct eb_sync_source *source, const char *state)
{
	const struct eb_rule *rule = &source->rule;
	json_t *object = eb_json_append(status->list);

	eb_json_text(object, "path", *path ? path : NULL);
	eb_json_text(object, "source", state);
	eb_json_number(object, "generation", source->presence.entry.generation.number);
	eb_json_text(object, "selector", rule->selector_text);
	json_t *contexts = eb_json_array(object, "contexts");
	for (size_t i = 0; i < rule->contexts.count; i++) {
		EB_AUTO_FREE char *name = eb_escape(rule->contexts.names[i]);

		json_array_append_new(contexts, json_string(name));
	}
	eb_json_bool(object, "allow_plaintext", rule->allow_plaintext);
	eb_json_bool(object, "paused", *path && eb_pause_covers(status->pause, path));
	return eb_json_array(object, "copies");
}

static void add_line(struct eb_table *table, const char *path, const char *place, const char *state,
		     uint64_t generation, const char *detail)
{
	EB_TABLE_ROW(table, *path ? path : NULL, place, state,
		     generation ? eb_number_text(generation).text : NULL, detail);
}

static void describe_copy(struct status *status, json_t *object, const struct eb_copy_row *row)
{
	EB_AUTO_FREE char *place = eb_copy_place(row);

	eb_json_text(object, "context", *row->context ? row->context : NULL);
	eb_json_text(object, "namespace", *row->namespace_name ? row->namespace_name : NULL);
	eb_json_text(object, "state", eb_copy_state_name(row->state));
	eb_json_number(object, "generation", row->generation);
	eb_json_text(object, "detail", *row->detail ? row->detail : NULL);
	add_line(&status->table, row->path, place, eb_copy_state_name(row->state), row->generation,
		 row->detail);
	status->in_step &= row->state == EB_COPY_CURRENT;
}

static char *rule_text(const struct eb_rule *rule)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };

	if (rule->selector_text && rule->selector.count == 0)
		eb_buf_printf(&text, " --all-namespaces");
	else if (rule->selector_text)
		eb_buf_printf(&text, " --selector '%s'", rule->selector_text);
	for (size_t i = 0; i < rule->contexts.count; i++)
		eb_buf_printf(&text, "%s%s", i ? "," : " --contexts ", rule->contexts.names[i]);
	if (rule->allow_plaintext)
		eb_buf_printf(&text, " --allow-plaintext");
	return eb_trim(eb_strdup(eb_buf_text(&text)));
}

static void describe_path(struct status *status, const char *path)
{
	EB_CLEANUP(eb_sync_source_clear) struct eb_sync_source source = { 0 };
	const struct eb_sync_report *report = &status->session->report;
	const char *state = "unset";

	/* The pass has reported why. */
	if (*path &&
	    eb_sync_source_read(eb_cli_ctx, status->session->store, path, &source, NULL) < 0)
		state = "unreadable";
	else if (source.rule.path)
		state = eb_source_state_name(source.state);

	EB_AUTO_FREE char *options = rule_text(&source.rule);
	json_t *copies = describe_rule(status, path, &source, state);

	if (*path)
		add_line(&status->table, path, "(source)", state,
			 source.presence.entry.generation.number, options);
	if (*path && eb_pause_covers(status->pause, path)) {
		add_line(&status->table, path, "*", "paused", 0, "it was restored from a backup");
		status->in_step = false;
	}
	for (size_t i = 0; i < report->count; i++)
		if (strcmp(report->rows[i].path, path) == 0)
			describe_copy(status, eb_json_append(copies), &report->rows[i]);
}

static int by_text(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Each path that has a rule, or copies that are yet to go. */
static void describe_all(struct status *status, const struct eb_rules *rules)
{
	const struct session *session = status->session;
	EB_AUTO_FREE const char **paths =
		eb_alloc(rules->count + session->report.count + 1, sizeof(*paths));
	size_t count = 0;

	for (size_t i = 0; i < rules->count; i++)
		if (!session->path || strcmp(rules->items[i].path, session->path) == 0)
			paths[count++] = rules->items[i].path;
	for (size_t i = 0; i < session->report.count; i++)
		if (concerns(&session->report.rows[i], session->path))
			paths[count++] = session->report.rows[i].path;
	qsort(paths, count, sizeof(*paths), by_text);
	for (size_t i = 0; i < count; i++)
		if (i == 0 || strcmp(paths[i], paths[i - 1]) != 0)
			describe_path(status, paths[i]);
}

static void status_clear(struct status *status)
{
	json_decref(status->list);
	eb_table_clear(&status->table);
}

static int run_status(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(session_clear) struct session session = { 0 };
	EB_CLEANUP(eb_rules_clear) struct eb_rules rules = { 0 };
	EB_CLEANUP(status_clear)
	struct status status = { &session, &rules.pause, json_array(),
				 eb_table_new("PATH\tIN\tSTATE\t>GENERATION\tDETAIL"), true };
	int r = begin(cli, eb_cli_argument(cli, 0), true, &session, err);

	session.home.trusts_plain = eb_cli_has(cli, "trust-plain");
	if (r == 0)
		r = eb_rules_read(eb_cli_ctx, session.store, &rules, err);
	if (r == 0)
		r = eb_sync_everywhere(eb_cli_ctx, &session.home, true, &session.report, err);
	if (r < 0)
		return r;

	describe_all(&status, &rules);
	if (json_array_size(status.list) == 0 && session.path)
		return eb_error_set(err, -ENOENT, "%s is not synced", session.path);
	eb_cli_print_list(cli, status.list, &status.table, "Nothing in this namespace is synced.");
	if (rules.pause.on && !eb_cli_has(cli, "json"))
		eb_remark("Since a restore, sync touches only the copies of paths that have been "
			  "resumed. 'etcdblob sync resume' resumes all.");
	if (!status.in_step && eb_cli_has(cli, "check"))
		return eb_error_set(err, EB_E_CONFLICT, "not every copy is current");
	return 0;
}

const struct eb_command eb_cmd_sync[] = {
	{
		.name = "sync",
		.summary = "Copy a file to other namespaces and clusters",
		.description =
			"A rule says where a file is to be copied, and 'etcdblob agent' keeps "
			"the copies in step. Sync never overwrites or removes a file that it "
			"did not make.",
	},
	{
		.name = "sync set",
		.summary = "Say where a file is to be copied, and copy it",
		.description =
			"Replaces the rule for PATH, and applies it once. Copies have the same "
			"path, in each other namespace whose labels match the selector, here and "
			"in each context. One of --selector, --all-namespaces and --contexts is "
			"needed.\n"
			"With --contexts alone, each context gets one copy: in the "
			"namespace that it names, or else in one with this namespace's name, which "
			"is made if need be.",
		.arguments = EB_ARGUMENTS({ "PATH", "The source", EB_PLAIN }),
		.options = EB_OPTIONS(
			{ "selector", 'l', "SELECTOR",
			  "As in Kubernetes: k=v, k!=v, k in (a,b), k notin (a,b), k, !k",
			  EB_PLAIN },
			{ "all-namespaces", 0, NULL, "Copy to every namespace, future ones too",
			  EB_PLAIN },
			{ "contexts", 0, "A,B", "Copy to these other clusters",
			  EB_REPEATS | EB_CONTEXT_NAME },
			{ "allow-plaintext", 0, NULL,
			  "Copy an encrypted source into plain namespaces too", EB_PLAIN },
			EB_TRUST_PLAIN_OPTION, EB_OTHER_KEY_OPTION),
		.examples = EB_EXAMPLES(
			{ "sync set ca.pem --selector env=prod",
			  "Copy to production's namespaces" },
			{ "sync set ca.pem --contexts east,west", "Copy to two other clusters" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_set,
	},
	{
		.name = "sync unset",
		.summary = "Stop copying a file, and remove its copies",
		.description =
			"Deletes the rule for PATH and removes the copies. Those that cannot "
			"be reached now are left to 'etcdblob agent'. The source stays.",
		.arguments = EB_ARGUMENTS({ "PATH", "The source", EB_PLAIN }),
		.options = EB_OPTIONS(EB_OTHER_KEY_OPTION),
		.examples = EB_EXAMPLES({ "sync unset ca.pem", "Remove its copies" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_unset,
	},
	{
		.name = "sync resume",
		.summary = "Start the rules that a restore brought back",
		.description =
			"A restored namespace's rules are paused, and its copies are left as they "
			"are. This resumes them and applies them once, so copies get the restored "
			"content. Without PATH, copies that no restored rule wants are removed "
			"too.",
		.arguments = EB_ARGUMENTS({ "PATH", "Resume only this source", EB_OPTIONAL }),
		.options = EB_OPTIONS(EB_OTHER_KEY_OPTION),
		.examples = EB_EXAMPLES({ "sync resume", "After checking 'etcdblob sync status'" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_resume,
	},
	{
		.name = "sync status",
		.summary = "Show each copy, and what is in its way",
		.description = "Compares each copy with its source now, and changes nothing.",
		.arguments = EB_ARGUMENTS({ "PATH", "Show only this source", EB_OPTIONAL }),
		.options = EB_OPTIONS(
			{ "check", 0, NULL, "Exit with 4 unless every copy is current", EB_PLAIN },
			EB_TRUST_PLAIN_OPTION, EB_OTHER_KEY_OPTION),
		.examples = EB_EXAMPLES({ "sync status --check", "For monitoring" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON | EB_COMMAND_DEFAULT,
		.run = run_status,
	},
	{
		.name = "sync forget",
		.summary = "Give up on the copies in a cluster that is gone",
		.description =
			"Once no rule names a context, sync keeps trying to remove its copies "
			"there. This ends that, and leaves any copies where they are.",
		.arguments = EB_ARGUMENTS({ "CONTEXT", "The cluster", EB_CONTEXT_NAME }),
		.options = EB_OPTIONS(EB_OTHER_KEY_OPTION),
		.examples = EB_EXAMPLES({ "sync forget west", "After west was shut down" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_forget,
	},
	{ 0 },
};
