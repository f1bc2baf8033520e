#include <string.h>

#include "commands/entry.h"
#include "config/contexts.h"
#include "etcd/endpoint.h"

static bool is_current(const struct eb_cli *cli, const struct eb_context *context)
{
	const char *named = eb_cli_context_name(cli);

	return strcasecmp(context->name, named ? named : EB_DEFAULT_CONTEXT) == 0;
}

static bool is_private(const struct eb_context *context)
{
	const char *text = context->values.of[EB_SETTING_PRIVATE];
	bool value = false;

	return text && eb_parse_bool(text, &value, NULL) == 0 && value;
}

/* Without the password that may follow it. The caller frees it. */
static char *user_of(const struct eb_context *context)
{
	const char *user = context->values.of[EB_SETTING_USER];

	return user ? eb_must(strndup(user, strcspn(user, ":"))) : NULL;
}

/* The caller frees it. */
static char *shown_value(const struct eb_contexts *contexts, const struct eb_context *context,
			 enum eb_setting setting)
{
	const char *value = context->values.of[setting];

	if (setting == EB_SETTING_ENDPOINTS && value && eb_endpoints_have_login(value))
		return eb_strdup("(hidden: move the login to the key 'user')");
	return setting == EB_SETTING_USER ? user_of(context)
					  : eb_context_value(contexts, context, setting);
}

static void add_json(json_t *object, const struct eb_contexts *contexts,
		     const struct eb_context *context, bool current)
{
	eb_json_text(object, "name", context->name);
	eb_json_bool(object, "current", current);
	for (enum eb_setting each = 0; each < EB_SETTING_COUNT; each++) {
		if (each == EB_SETTING_PASSWORD || each == EB_SETTING_PRIVATE)
			continue;

		EB_AUTO_FREE char *key = eb_strdup(eb_setting_name(each));
		EB_AUTO_FREE char *value = shown_value(contexts, context, each);

		for (char *dash = strchr(key, '-'); dash; dash = strchr(dash, '-'))
			*dash = '_';
		eb_json_text(object, key, value);
	}
	eb_json_bool(object, "private", is_private(context));
}

static void add_row(struct eb_table *table, const struct eb_contexts *contexts,
		    const struct eb_context *context, bool current)
{
	EB_AUTO_FREE char *user = user_of(context);
	EB_AUTO_FREE char *endpoints = shown_value(contexts, context, EB_SETTING_ENDPOINTS);

	EB_TABLE_ROW(table, context->name, current ? "*" : "",
		     context->values.of[EB_SETTING_NAMESPACE], user, endpoints);
}

static int run_ls(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_contexts_clear) struct eb_contexts contexts = { 0 };
	EB_AUTO(json_decref) json_t *list = json_array();
	EB_CLEANUP(eb_table_clear)
	struct eb_table table = eb_table_new("NAME\tCURRENT\tNAMESPACE\tUSER\tENDPOINTS");
	int r = eb_contexts_load(&contexts, err);

	if (r < 0)
		return r;
	for (size_t i = 0; i < contexts.count; i++) {
		const struct eb_context *context = &contexts.items[i];

		add_json(eb_json_append(list), &contexts, context, is_current(cli, context));
		add_row(&table, &contexts, context, is_current(cli, context));
	}
	EB_AUTO_FREE char *none = eb_format("No contexts in %s.", contexts.path);
	eb_cli_print_list(cli, list, &table, none);
	return 0;
}

const struct eb_command eb_cmd_context[] = {
	{
		.name = "context",
		.summary = "List named connection settings",
		.description = "A context is a section, such as [prod], of the INI file "
			       "$XDG_CONFIG_HOME/etcdblob/config. Choose one with --context or "
			       "ETCDBLOB_CONTEXT; otherwise [default] is used, if there is one. A "
			       "flag beats "
			       "the environment, which beats the context.\n"
			       "Its keys are named after the connection options: endpoints, "
			       "cacert, cert, key, "
			       "user, password, password-file, quota, namespace, prefix, key-file, "
			       "timeout, "
			       "write-rate and lease. The key 'private = true' says that nothing "
			       "else uses "
			       "that etcd, so etcdblob may compact and defragment it.",
	},
	{
		.name = "context ls",
		.summary = "List the contexts in the config file",
		.description =
			"Lists each context and marks the one in use. Passwords are never shown.",
		.examples =
			EB_EXAMPLES({ "context ls --json", "Show every setting of every context" }),
		.flags = EB_COMMAND_JSON | EB_COMMAND_DEFAULT,
		.run = run_ls,
	},
	{ 0 },
};
