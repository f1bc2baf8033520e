#include "config/ini.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define LONGEST_LINE 16384
#define PEM_BEGIN "-----BEGIN "
#define PEM_END "-----END "

struct cursor {
	char *line; /* trimmed; NULL at the end */
	int number;
	char *rest;
};

bool eb_ini_key_is(const char *key, const char *name)
{
	for (; *name; key++, name++) {
		if ((*key == '_' ? '-' : tolower((unsigned char)*key)) != *name)
			return false;
	}
	return *key == '\0';
}

/* Whether there is nothing but spaces and a comment. */
static bool is_blank(const char *text)
{
	return strchr("#;", text[strspn(text, " \t")]) != NULL;
}

static void advance(struct cursor *cursor)
{
	do {
		cursor->line = cursor->rest ? eb_trim(strsep(&cursor->rest, "\n")) : NULL;
		cursor->number++;
	} while (cursor->line && (is_blank(cursor->line) || strcmp(cursor->line, "---") == 0));
}

/* It looks like a space, so it would spoil a key or a password unseen. */
static int refuse_no_break_space(const char *text, size_t size, struct eb_error *err)
{
	if (memmem(text, size, "\u00a0", strlen("\u00a0")))
		return eb_error_set(err, -EINVAL,
				    "it has a no-break space; type the line again, or put the "
				    "value in quotes if that is part of it");
	return 0;
}

/* Takes off quotes and a comment, in place. */
static int read_value(char *text, const char **value, struct eb_error *err)
{
	static const char *const quotes[][2] = {
		{ "\"", "\"" }, { "'", "'" }, { "\u201c", "\u201d" }, { "\u2018", "\u2019" }
	};
	char *end = text;

	for (size_t i = 0; i < EB_COUNT(quotes); i++) {
		size_t width = strlen(quotes[i][0]);

		if (!eb_starts_with(text, quotes[i][0]))
			continue;
		do
			end = strstr(end + width, quotes[i][1]);
		while (end && !is_blank(end + width));
		if (!end)
			return eb_error_set(err, -EINVAL, "the quote does not end with the line");
		*end = '\0';
		*value = text + width;
		return 0;
	}
	for (size_t spaces = 0; *end; end += EB_MAX(spaces, 1)) {
		spaces = strspn(end, " \t");
		if (spaces > 0 && is_blank(end))
			break;
	}
	*end = '\0';
	*value = text;
	return refuse_no_break_space(text, strlen(text), err);
}

static int read_heading(char *line, struct eb_ini_entry *entry, struct eb_error *err)
{
	char *end = strchr(line, ']');

	if (!end || !is_blank(end + 1))
		return eb_error_set(err, -EINVAL, "a heading must be [NAME], alone on its line");
	*end = '\0';
	return read_value(eb_trim(line + 1), &entry->value, err);
}

/* Returns whether the block goes on. */
static bool add_pem_line(struct eb_buf *pem, const char *line)
{
	eb_buf_printf(pem, "%.*s\n", (int)strcspn(line, "\"'"), line);
	return !strstr(line, PEM_END);
}

/* The first block starts in the value, or on the next line as after YAML's `|`. */
static int read_pem(const char *value, struct cursor *next, struct eb_buf *pem,
		    struct eb_error *err)
{
	const char *first = strstr(value, PEM_BEGIN);
	bool in_block = first && add_pem_line(pem, first);

	for (; next->line && (in_block || eb_starts_with(next->line, PEM_BEGIN)); advance(next))
		in_block = add_pem_line(pem, next->line);
	return in_block ? eb_error_set(err, -EINVAL, "the certificate has no END line") : 0;
}

static int read_pair(char *line, const char *pem_key, struct cursor *next, struct eb_buf *pem,
		     struct eb_ini_entry *entry, struct eb_error *err)
{
	if (strlen(line) > LONGEST_LINE)
		return eb_error_set(err, -EINVAL, "the line is over %d bytes long", LONGEST_LINE);
	entry->key = eb_trim(strsep(&line, "=:"));
	if (!line)
		return eb_error_set(err, -EINVAL, "expected 'key = value'");

	int r = pem_key && eb_ini_key_is(entry->key, pem_key) ? read_pem(line, next, pem, err) : 0;

	if (r < 0)
		return r;
	if (pem->size == 0)
		return read_value(eb_trim(line), &entry->value, err);
	entry->value = eb_buf_text(pem);
	return 0;
}

/* Moves the cursor past the entry. */
static int take_entry(const struct eb_ini_reader *reader, struct cursor *cursor,
		      struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf pem = { 0 };
	struct eb_ini_entry entry = { .line = cursor->number };
	char *line = cursor->line;
	int r = refuse_no_break_space(line, strcspn(line, "=:#;"), err);

	advance(cursor);
	if (r == 0)
		r = *line == '[' ? read_heading(line, &entry, err)
				 : read_pair(line, reader->pem_key, cursor, &pem, &entry, err);
	if (r == 0)
		r = reader->take(&entry, reader->context, err);
	if (r < 0 && reader->path)
		return eb_error_wrap(err, r, "%s, line %d", reader->path, entry.line);
	return r < 0 ? eb_error_wrap(err, r, "line %d", entry.line) : 0;
}

int eb_ini_read(const struct eb_ini_reader *reader, struct eb_span bytes, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };

	eb_buf_reserve(&text, bytes.size + 1); /* growing would leave a copy behind */
	eb_buf_append(&text, bytes.data, bytes.size);

	int r = eb_text_normalize(&text, err);

	if (r < 0)
		return reader->path ? eb_error_wrap(err, r, "%s", reader->path) : r;

	struct cursor cursor = { .rest = (char *)eb_buf_text(&text) };

	for (advance(&cursor); cursor.line && r == 0;)
		r = take_entry(reader, &cursor, err);
	return r;
}
