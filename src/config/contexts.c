#include "config/contexts.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/suggest.h"
#include "config/ini.h"

enum {
	LONGEST_NAME = 63,
	MOST_CONTEXTS = 1000,
};

static bool is_context_name(const char *name)
{
	for (const char *at = name; *at; at++) {
		if (!isalnum((unsigned char)*at) && !strchr("._-@", *at))
			return false;
	}
	return *name && strlen(name) <= LONGEST_NAME;
}

static int take_heading(struct eb_contexts *contexts, const char *name, int line,
			struct eb_error *err)
{
	const struct eb_context *earlier = eb_contexts_find(contexts, name);

	if (!is_context_name(name))
		return eb_error_set(
			err, -EINVAL,
			"a context's name is 1 to %d letters, digits, '.', '_', '-' and '@'",
			LONGEST_NAME);
	if (earlier)
		return eb_error_set(err, -EINVAL,
				    "context '%s' is on line %d already; merge the two", name,
				    earlier->line);
	if (contexts->count == MOST_CONTEXTS)
		return eb_error_set(err, -EINVAL, "there may be at most %d contexts",
				    MOST_CONTEXTS);
	EB_PUSH(contexts->items, contexts->count,
		(struct eb_context){ .name = eb_strdup(name), .line = line });
	return 0;
}

static int refuse_key(const char *key, struct eb_error *err)
{
	struct eb_suggestion suggestion = { .typed = key };

	for (enum eb_setting each = 0; each < EB_SETTING_COUNT; each++)
		eb_suggest(&suggestion, eb_setting_name(each));
	if (suggestion.best)
		return eb_error_set(err, -EINVAL, "unknown key '%s'; did you mean '%s'?", key,
				    suggestion.best);
	/* A line such as "user root:secret" splits at the colon, so show one word only. */
	return eb_error_set(err, -EINVAL,
			    "unknown key '%.*s'; 'etcdblob help context' lists the keys",
			    (int)strcspn(key, " \t"), key);
}

static int take_entry(const struct eb_ini_entry *entry, void *result, struct eb_error *err)
{
	struct eb_contexts *contexts = result;
	enum eb_setting setting = 0;

	if (!entry->key)
		return take_heading(contexts, entry->value, entry->line, err);
	if (!eb_setting_find(entry->key, &setting))
		return refuse_key(entry->key, err);
	if (contexts->count == 0)
		return eb_error_set(
			err, -EINVAL,
			"'%s' belongs to no context; put a heading such as [default] above it",
			entry->key);

	struct eb_context *context = &contexts->items[contexts->count - 1];

	if (context->lines[setting])
		return eb_error_set(err, -EINVAL, "'%s' is on line %d already; keep one of the two",
				    eb_setting_name(setting), context->lines[setting]);
	eb_setting_values_set(&context->values, setting, *entry->value ? entry->value : NULL);
	context->lines[setting] = entry->line;
	return 0;
}

int eb_contexts_parse(const char *path, struct eb_span text, struct eb_contexts *contexts,
		      struct eb_error *err)
{
	const struct eb_ini_reader reader = { .path = path,
					      .take = take_entry,
					      .context = contexts };

	*contexts = (struct eb_contexts){ .path = eb_strdup(path) };
	return eb_ini_read(&reader, text, err);
}

int eb_contexts_load(struct eb_contexts *contexts, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };
	EB_AUTO_FREE char *path = NULL;
	int r = eb_config_path("config", &path, err);

	if (r < 0)
		return r;
	r = eb_file_read(path, EB_CONFIG_BYTES_MAX, &text, err);
	if (r < 0 && r != -ENOENT && r != -ENOTDIR)
		return r;
	return eb_contexts_parse(path, eb_buf_span(&text), contexts, err);
}

void eb_contexts_clear(struct eb_contexts *contexts)
{
	for (size_t i = 0; i < contexts->count; i++) {
		free(contexts->items[i].name);
		eb_setting_values_clear(&contexts->items[i].values);
	}
	free(contexts->items);
	free(contexts->path);
	*contexts = (struct eb_contexts){ 0 };
}

char *eb_context_value(const struct eb_contexts *contexts, const struct eb_context *context,
		       enum eb_setting setting)
{
	const char *value = context->values.of[setting];
	const char *home = getenv("HOME");
	const char *slash = strrchr(contexts->path, '/');

	if (!value || !eb_setting_is_path(setting) || value[0] == '/' || !slash)
		return eb_strdup(value);
	if (home && strncmp(value, "~/", 2) == 0)
		return eb_format("%s%s", home, value + 1);
	return eb_format("%.*s/%s", (int)(slash - contexts->path), contexts->path, value);
}

const struct eb_context *eb_contexts_find(const struct eb_contexts *contexts, const char *name)
{
	for (size_t i = 0; i < contexts->count; i++) {
		if (strcasecmp(contexts->items[i].name, name) == 0)
			return &contexts->items[i];
	}
	return NULL;
}
