#include "cli/catalog.h"

#include <assert.h>
#include <string.h>

const struct eb_catalog_line *eb_catalog;

const struct eb_option eb_connection_options[] = {
	{ "endpoints", 0, "A,B",
	  "etcd's members: host:port, http://, https:// or unix: (default 127.0.0.1:2379)",
	  EB_PLAIN },
	{ "local", 0, NULL, "Use your private etcd, and start it if need be", EB_PLAIN },
	{ "context", 0, "NAME", "Take settings from this section of the config file",
	  EB_CONTEXT_NAME },
	{ "namespace", 'n', "NAME", "The namespace to work in (default 'default')", EB_PLAIN },
	{ "prefix", 0, "PREFIX", "Where namespaces lie in etcd (default /etcdblob)", EB_PLAIN },
	{ "key-file", 0, "FILE", "The key of an encrypted namespace", EB_LOCAL_FILE },
	{ "cacert", 0, "FILE", "Trust servers whose certificates this CA signed", EB_LOCAL_FILE },
	{ "cert", 0, "FILE", "The client certificate", EB_LOCAL_FILE },
	{ "key", 0, "FILE", "The client certificate's private key", EB_LOCAL_FILE },
	{ "user", 0, "NAME[:PASSWORD]", "The etcd user; a missing password is asked for",
	  EB_SECRET },
	{ "password", 0, "PASSWORD", "The user's password", EB_SECRET },
	{ "password-file", 0, "FILE", "Read the password from this file's first line",
	  EB_LOCAL_FILE },
	{ "timeout", 0, "TIME", "How long to retry each call to etcd (default 30s)", EB_PLAIN },
	{ "quota", 0, "SIZE", "etcd's quota, where it cannot be learned", EB_PLAIN },
	{ "write-rate", 0, "SIZE", "Send etcd at most this much each second", EB_PLAIN },
	{ "lease", 0, "TIME", "How long locks outlive a client that died (default 10s)", EB_PLAIN },
	{ 0 },
};

const struct eb_option eb_general_options[] = {
	{ "log-level", 0, "error|warning|info|debug", "How much to log to standard error",
	  EB_PLAIN },
	{ "help", 'h', NULL, "Show help", EB_PLAIN },
	{ "version", 'V', NULL, "Show the version", EB_PLAIN },
	{ 0 },
};

static const struct eb_option json_option[] = {
	{ "json", 0, NULL, "Print the result as JSON", EB_PLAIN },
	{ 0 },
};

static const struct eb_option yes_option[] = {
	{ "yes", 'y', NULL, "Do not ask for confirmation", EB_PLAIN },
	{ 0 },
};

const struct eb_command *eb_catalog_next(const struct eb_command *previous)
{
	bool passed = previous == NULL;

	for (const struct eb_catalog_line *line = eb_catalog; line->heading || line->commands;
	     line++) {
		for (const struct eb_command *each = line->commands; each && each->name; each++) {
			if (passed)
				return each;
			passed = each == previous;
		}
	}
	return NULL;
}

const struct eb_command *eb_catalog_find(const char *name)
{
	const struct eb_command *each = eb_catalog_next(NULL);

	while (each && strcmp(each->name, name) != 0)
		each = eb_catalog_next(each);
	return each;
}

const char *eb_member_word(const struct eb_command *family, const struct eb_command *command)
{
	if (!family)
		return strchr(command->name, ' ') ? NULL : command->name;

	size_t size = strlen(family->name);

	if (strncmp(command->name, family->name, size) != 0 || command->name[size] != ' ')
		return NULL;
	return command->name + size + 1;
}

const struct eb_command *eb_default_member(const struct eb_command *family)
{
	for (const struct eb_command *each = family; each->name; each++) {
		if (eb_member_word(family, each) && (each->flags & EB_COMMAND_DEFAULT))
			return each;
	}
	return NULL;
}

static void add_options(struct eb_option_list *list, const struct eb_option *options,
			const struct eb_option_list *hiding)
{
	for (; options && options->name; options++) {
		if (eb_option_named(hiding, options->name))
			continue;
		assert(list->count < EB_OPTIONS_MAX);
		list->items[list->count++] = options;
	}
}

struct eb_option_list eb_options_of(const struct eb_command *command, unsigned groups)
{
	struct eb_option_list own = { 0 };
	struct eb_option_list list = { 0 };

	if (command) {
		add_options(&own, command->options, &own);
		add_options(&own, command->flags & EB_COMMAND_CONFIRMS ? yes_option : NULL, &own);
		add_options(&own, command->flags & EB_COMMAND_JSON ? json_option : NULL, &own);
	}
	if (groups & EB_OWN_OPTIONS)
		list = own;
	if (groups & EB_CONNECTION_OPTIONS)
		add_options(&list, eb_connection_options, &own);
	if (groups & EB_GENERAL_OPTIONS)
		add_options(&list, eb_general_options, &own);
	return list;
}

struct eb_option_list eb_useful_options_of(const struct eb_command *command)
{
	bool connects = !command || !command->run || (command->flags & EB_COMMAND_CONNECTS);

	return eb_options_of(command,
			     connects ? EB_ALL_OPTIONS : EB_OWN_OPTIONS | EB_GENERAL_OPTIONS);
}

const struct eb_option *eb_option_named(const struct eb_option_list *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++) {
		if (strcmp(list->items[i]->name, name) == 0)
			return list->items[i];
	}
	return NULL;
}

const struct eb_option *eb_option_lettered(const struct eb_option_list *list, char letter)
{
	for (size_t i = 0; letter && i < list->count; i++) {
		if (list->items[i]->letter == letter)
			return list->items[i];
	}
	return NULL;
}
