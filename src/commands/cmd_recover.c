/* cmd_recover.c - etcdblob recover */
#include <errno.h>

#include "commands/entry.h"
#include "commands/output_file.h"
#include "rescue/rescue.h"
#include "store/file.h"

#define REKEYED_TIMEOUT_MS 2000

static const char *state_of(const struct eb_rescued *draft)
{
	if (draft->status < 0)
		return draft->status == EB_E_TOO_NEW ? "newer" : "unreadable";
	return draft->whole ? "whole" : "changes";
}

static void add_json(json_t *object, const struct eb_rescued *draft)
{
	eb_json_text(object, "id", draft->id.text);
	eb_json_text(object, "state", state_of(draft));
	eb_json_time(object, "time", draft->time_ns);
	eb_json_text(object, "prefix", draft->prefix);
	eb_json_text(object, "namespace", draft->namespace_name);
	eb_json_text(object, "path", draft->path);
	eb_json_number(object, "size", draft->size);
	eb_json_number(object, "base_generation", draft->base_generation);
	eb_json_bool(object, "encrypted", draft->encrypted);
	eb_json_text(object, "reason", draft->reason);
}

static void add_row(struct eb_table *table, const struct eb_rescued *draft)
{
	if (draft->status == 0)
		EB_TABLE_ROW(table, draft->id.text, state_of(draft), draft->namespace_name,
			     draft->path, eb_text_size(draft->size).text, draft->reason);
	else
		EB_TABLE_ROW(table, draft->id.text, state_of(draft), NULL, NULL, NULL, NULL);
}

static int run_ls(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_rescued_list_clear) struct eb_rescued_list list = { 0 };
	EB_AUTO(json_decref) json_t *array = json_array();
	EB_CLEANUP(eb_table_clear)
	struct eb_table table = eb_table_new("ID\tSTATE\tNAMESPACE\tPATH\t>SIZE\tREASON");
	int r = eb_rescue_list(&list, err);

	if (r < 0)
		return r;
	for (size_t i = 0; i < list.count; i++) {
		add_json(eb_json_append(array), &list.items[i]);
		add_row(&table, &list.items[i]);
	}
	eb_cli_print_list(cli, array, &table, "There are no rescued drafts.");
	return 0;
}

/* Opens the namespace that the draft came from, unless a flag names another. */
static int open_store(struct eb_cli *cli, const struct eb_rescued *draft, enum eb_access access,
		      struct eb_store **store, struct eb_error *err)
{
	struct eb_target *target = NULL;
	int r = eb_cli_target(cli, &target, err);

	if (r < 0)
		return r;
	if (!eb_cli_has(cli, "prefix")) {
		eb_setting_values_set(&target->values, EB_SETTING_PREFIX, draft->prefix);
		target->store.prefix = target->values.of[EB_SETTING_PREFIX];
	}
	if (!eb_cli_has(cli, "namespace")) {
		eb_setting_values_set(&target->values, EB_SETTING_NAMESPACE, draft->namespace_name);
		target->store.namespace_name = target->values.of[EB_SETTING_NAMESPACE];
	}
	return eb_cli_store(cli, access, store, err);
}

/* After `ns rekey` the new key file fits only the namespace's settings, not the draft's copy. */
static bool open_rekeyed(struct eb_cli *cli, const struct eb_rescued *draft,
			 struct eb_store **store)
{
	struct eb_target *target = NULL;

	if (eb_cli_target(cli, &target, NULL) < 0)
		return false;
	target->etcd.timeout_ms = REKEYED_TIMEOUT_MS;
	return open_store(cli, draft, EB_ACCESS_READ, store, NULL) == 0;
}

static int prepare_access(struct eb_cli *cli, const struct eb_rescued *draft,
			  struct eb_rescue_access *access, struct eb_error *err)
{
	struct eb_target *target = NULL;

	*access = (struct eb_rescue_access){ .key_file = eb_cli_value(cli, "key-file"),
					     .changes_only = eb_cli_has(cli, "changes-only") };
	if (draft->encrypted && !access->key_file) {
		int r = eb_cli_target(cli, &target, err);

		if (r < 0)
			return r;
		access->key_file = target->store.key_file;
	}
	if (draft->whole || access->changes_only)
		return 0;

	int r = open_store(cli, draft, EB_ACCESS_READ, &access->store, err);

	if (r < 0)
		return eb_error_wrap(
			err, r, "the draft's unchanged parts are in etcd (see --changes-only)");
	return 0;
}

static int run_get(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_rescued_clear) struct eb_rescued draft = { 0 };
	EB_CLEANUP(eb_destination_discard) struct eb_destination out = { 0 };
	const char *id = eb_cli_argument(cli, 0);
	struct eb_rescue_access access;
	int r = eb_rescue_describe(id, &draft, err);

	if (r == 0)
		r = prepare_access(cli, &draft, &access, err);
	if (r == 0)
		r = eb_destination_open(&out, eb_cli_argument(cli, 1), draft.size, err);
	if (r < 0)
		return r;

	r = eb_rescue_get(eb_cli_ctx, id, &access, eb_destination_write, &out, err);
	if (r == -EKEYREJECTED && open_rekeyed(cli, &draft, &access.store))
		r = eb_rescue_get(eb_cli_ctx, id, &access, eb_destination_write, &out, err);
	return r < 0 ? r : eb_destination_commit(&out, err);
}

static int run_publish(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_rescued_clear) struct eb_rescued draft = { 0 };
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	const char *id = eb_cli_argument(cli, 0);
	const char *path = eb_cli_argument(cli, 1);
	bool force = eb_cli_has(cli, "force");
	struct eb_store *store = NULL;
	int r = path ? eb_path_check_given(path, err) : 0;

	if (r == 0)
		r = eb_rescue_describe(id, &draft, err);
	if (r == 0)
		r = open_store(cli, &draft, force ? EB_ACCESS_CREATE : EB_ACCESS_WRITE, &store,
			       err);
	if (r == 0)
		r = eb_rescue_publish(eb_cli_ctx, store, id, path, force, &entry, err);
	if (r < 0)
		return r;
	eb_cli_saved(cli, store, path ? path : draft.path, &entry);
	return 0;
}

static int run_drop(struct eb_cli *cli, struct eb_error *err)
{
	int r = 0;

	for (size_t i = 0; r == 0 && eb_cli_argument(cli, i); i++)
		r = eb_rescue_drop(eb_cli_argument(cli, i), err);
	return r;
}

#define ID_HELP "A draft, as 'recover ls' shows it"

const struct eb_command eb_cmd_recover[] = {
	{
		.name = "recover",
		.summary = "Get back what a mount could not save",
		.description = "When a mount cannot publish a file, it keeps the bytes on this "
			       "host, under "
			       "$XDG_STATE_HOME/etcdblob/rescue. They stay until they are "
			       "published or dropped. "
			       "Drafts of an encrypted namespace are sealed with its key.",
	},
	{
		.name = "recover ls",
		.summary = "List rescued drafts, newest first",
		.description = "Needs no etcd and no key. A draft in state \"changes\" holds only "
			       "what was changed, "
			       "because the rest could not be read when it was rescued.",
		.examples = EB_EXAMPLES({ "recover ls", "See what was not saved" }),
		.flags = EB_COMMAND_JSON | EB_COMMAND_DEFAULT,
		.run = run_ls,
	},
	{
		.name = "recover get",
		.summary = "Write out a rescued draft",
		.description = "A whole draft needs no etcd. The draft is kept.",
		.arguments = EB_ARGUMENTS({ "ID", ID_HELP, EB_PLAIN },
					  { "FILE", "Where to write it; by default standard output",
					    EB_OPTIONAL | EB_LOCAL_FILE }),
		.options =
			EB_OPTIONS({ "changes-only", 0, NULL,
				     "Write zeros for the parts that would have to come from etcd",
				     EB_PLAIN }),
		.examples = EB_EXAMPLES({ "recover get 20260314-092653-5f3a9c01 state.json",
					  "Copy a draft to a file" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_get,
	},
	{
		.name = "recover publish",
		.summary = "Save a rescued draft to etcd, and drop it",
		.description = "Makes the draft the next generation of its file, in the namespace "
			       "that it came from. "
			       "Exits with 4 if the file has had a save that the draft's writer "
			       "never saw.",
		.arguments = EB_ARGUMENTS(
			{ "ID", ID_HELP, EB_PLAIN },
			{ "PATH", "Where to save it; by default its own path", EB_OPTIONAL }),
		.options = EB_OPTIONS({ "force", 0, NULL,
					"Replace a newer save, or publish in another namespace",
					EB_PLAIN }),
		.examples = EB_EXAMPLES(
			{ "recover publish 20260314-092653-5f3a9c01", "Finish the save" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_publish,
	},
	{
		.name = "recover drop",
		.summary = "Delete rescued drafts",
		.description = "A dropped draft cannot be had again.",
		.arguments = EB_ARGUMENTS({ "ID", ID_HELP, EB_REPEATS }),
		.examples =
			EB_EXAMPLES({ "recover drop 20260314-092653-5f3a9c01", "Give a draft up" }),
		.run = run_drop,
	},
	{ 0 },
};
