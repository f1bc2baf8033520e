/* inih splits keys from values. Headings are read here as lines are handed to it, because it cuts
 * long ones short and does not report a section that has no key. */
#include "config/contexts.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/suggest.h"
#include "base/text.h"
#include "config/ini_text.h"

enum {
	LONGEST_NAME = 63,
	MOST_CONTEXTS = 1000,
};

struct parser {
	struct eb_contexts *contexts;
	char *rest; /* NULL after the last line */
	int line;
	int result;
	struct eb_error *err;
};

EB_PRINTF(2, 3)
static void complain(struct parser *parser, const char *format, ...)
{
	char text[512];
	va_list arguments;

	va_start(arguments, format);
	(void)vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	parser->result = eb_error_set(parser->err, -EINVAL, "%s, line %d: %s",
				      parser->contexts->path, parser->line, text);
}

static bool is_context_name(const char *name)
{
	for (const char *at = name; *at; at++) {
		if (!isalnum((unsigned char)*at) && !strchr("._-@", *at))
			return false;
	}
	return *name && strlen(name) <= LONGEST_NAME;
}

static void take_heading(struct parser *parser, char *line)
{
	struct eb_contexts *contexts = parser->contexts;
	char *end = strchr(line, ']');

	if (!end || !eb_ini_is_blank(end + 1)) {
		complain(parser, "a heading must be [NAME], alone on its line");
		return;
	}
	*end = '\0';

	const char *name = eb_ini_bare_value(eb_trim(line + 1));
	const struct eb_context *earlier = name ? eb_contexts_find(contexts, name) : NULL;

	if (!name || !is_context_name(name))
		complain(parser,
			 "a context's name is 1 to %d letters, digits, '.', '_', '-' and '@'",
			 LONGEST_NAME);
	else if (earlier)
		complain(parser, "context '%s' is on line %d already; merge the two", name,
			 earlier->line);
	else if (contexts->count == MOST_CONTEXTS)
		complain(parser, "there may be at most %d contexts", MOST_CONTEXTS);
	else
		EB_PUSH(contexts->items, contexts->count,
			(struct eb_context){ .name = eb_strdup(name), .line = parser->line });
}

/* Text pasted from a web page has no-break spaces. Those inside a value are left alone. */
static char *with_plain_spaces(char *line)
{
	static const char space[] = "\u00a0";
	const size_t width = sizeof(space) - 1;
	const char *value = line + strcspn(line, "=:");

	for (char *at = strstr(line, space); at; at = strstr(at + width, space)) {
		bool leading = at < value || at == value + 1 + strspn(value + 1, " \t");
		bool trailing = at[strspn(at, " \t\u00a0")] == '\0';

		if (leading || trailing)
			memset(at, ' ', width);
	}
	return line;
}

static char *next_line(char *out, int room, void *stream)
{
	struct parser *parser = stream;

	if (!parser->rest || parser->result < 0)
		return NULL;

	/* Trimmed, because inih takes an indented line for more of the value above it. */
	char *line = eb_trim(with_plain_spaces(strsep(&parser->rest, "\n")));

	parser->line++;
	if (*line == '[')
		take_heading(parser, line);
	if (*line == '[' || eb_ini_is_blank(line))
		out[0] = '\0';
	else if (snprintf(out, (size_t)room, "%s", line) >= room - 2)
		complain(parser, "the line is over %d bytes long", room - 3);
	return parser->result < 0 ? NULL : out;
}

static void complain_of_key(struct parser *parser, const char *key)
{
	struct eb_suggestion suggestion = { .typed = key };

	for (enum eb_setting each = 0; each < EB_SETTING_COUNT; each++)
		eb_suggest(&suggestion, eb_setting_name(each));
	if (suggestion.best)
		complain(parser, "unknown key '%s'; did you mean '%s'?", key, suggestion.best);
	else /* A line such as "user root:secret" splits at the colon, so show one word only. */
		complain(parser, "unknown key '%.*s'; 'etcdblob help context' lists the keys",
			 (int)strcspn(key, " \t"), key);
}

static void set_value(struct parser *parser, struct eb_context *context, enum eb_setting setting,
		      const char *written)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf copy = { 0 };
	const char *key = eb_setting_name(setting);

	eb_buf_append(&copy, written, strlen(written) + 1);

	const char *value = eb_ini_bare_value((char *)copy.data);

	if (!value) {
		complain(parser, "the quote in the value of '%s' does not end with the line", key);
	} else if (context->lines[setting]) {
		complain(parser, "'%s' is on line %d already; keep one of the two", key,
			 context->lines[setting]);
	} else {
		eb_setting_values_set(&context->values, setting, *value ? value : NULL);
		context->lines[setting] = parser->line;
	}
}

static int take_pair(void *user, const char *section, const char *key, const char *value)
{
	struct parser *parser = user;
	struct eb_contexts *contexts = parser->contexts;
	enum eb_setting setting = 0;

	(void)section;
	if (!eb_setting_find(key, &setting))
		complain_of_key(parser, key);
	else if (contexts->count == 0)
		complain(parser,
			 "'%s' belongs to no context; put a heading such as [default] above it",
			 key);
	else
		set_value(parser, &contexts->items[contexts->count - 1], setting, value);
	return parser->result == 0;
}

int eb_contexts_parse(const char *path, struct eb_span text, struct eb_contexts *contexts,
		      struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf copy = { 0 };

	*contexts = (struct eb_contexts){ .path = eb_strdup(path) };
	eb_buf_append(&copy, text.data, text.size);

	int r = eb_text_normalize(&copy, err);

	if (r < 0)
		return eb_error_wrap(err, r, "%s", path);

	struct parser parser = { contexts, (char *)eb_buf_text(&copy), .err = err };

	eb_ini_prepare();
	if (ini_parse_stream(next_line, &parser, take_pair, &parser) != 0 && parser.result == 0)
		complain(&parser, "expected 'key = value' or a [heading]");
	return parser.result;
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
