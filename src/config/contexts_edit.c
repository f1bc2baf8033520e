/* Edits go line by line, guided by the line numbers that parsing recorded. The result is parsed
 * again before it is saved, so an edit can never leave a file that does not load. */
#include "config/contexts.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

struct edit {
	const char *name;
	const struct eb_setting_values *values; /* NULL: remove the context */
	const struct eb_context *context;	/* as the file has it, or NULL */
	const char *newline;
	struct eb_buf out;
};

static void put_value(struct edit *edit, enum eb_setting setting)
{
	const char *value = edit->values->of[setting];

	if (!value || !*value)
		return;

	const char *quote = strchr(value, '"') ? "'" : strpbrk(value, " \t'\u00a0") ? "\"" : "";

	eb_buf_printf(&edit->out, "%s = %s%s%s%s", eb_setting_name(setting), quote, value, quote,
		      edit->newline);
}

static void put_new_values(struct edit *edit)
{
	for (enum eb_setting each = 0; edit->values && each < EB_SETTING_COUNT; each++) {
		if (!edit->context || !edit->context->lines[each])
			put_value(edit, each);
	}
}

static int last_line_of(const struct eb_context *context)
{
	int last = context->line;

	for (enum eb_setting each = 0; each < EB_SETTING_COUNT; each++)
		last = EB_MAX(last, context->lines[each]);
	return last;
}

static bool same_value(const char *a, const char *b)
{
	return strcmp(a ? a : "", b ? b : "") == 0;
}

/* Returns whether the line was replaced or dropped. */
static bool rewrite_line(struct edit *edit, int number)
{
	for (enum eb_setting each = 0; each < EB_SETTING_COUNT; each++) {
		if (edit->context->lines[each] != number)
			continue;
		if (!edit->values)
			return true;

		const char *value = edit->values->of[each];

		if (!value || same_value(value, edit->context->values.of[each]))
			return false;
		put_value(edit, each);
		return true;
	}
	return !edit->values && number == edit->context->line;
}

static void rewrite(struct edit *edit, char *text)
{
	for (int number = 1; text && *text; number++) {
		const char *line = strsep(&text, "\n");
		bool gap_before_removed = edit->context && !edit->values && !*line &&
					  number + 1 == edit->context->line;

		if (!gap_before_removed && (!edit->context || !rewrite_line(edit, number)))
			eb_buf_printf(&edit->out, "%s%s", line, edit->newline);
		if (edit->context && number == last_line_of(edit->context))
			put_new_values(edit);
	}
	if (!edit->context) {
		eb_buf_printf(&edit->out, "%s[%s]%s", edit->out.size ? edit->newline : "",
			      edit->name, edit->newline);
		put_new_values(edit);
	}
}

static int check_result(const char *path, const struct edit *edit, struct eb_error *err)
{
	EB_CLEANUP(eb_contexts_clear) struct eb_contexts contexts = { 0 };
	int r = eb_contexts_parse(path, eb_buf_span(&edit->out), &contexts, err);

	if (r < 0 || !edit->values)
		return r;

	const struct eb_context *context = eb_contexts_find(&contexts, edit->name);

	for (enum eb_setting each = 0; each < EB_SETTING_COUNT; each++) {
		const char *wanted = edit->values->of[each];

		if (!context || (wanted && !same_value(wanted, context->values.of[each])))
			return eb_error_set(err, -EINVAL, "%s cannot hold this value of '%s'", path,
					    eb_setting_name(each));
	}
	return 0;
}

static int save(const char *path, const struct edit *edit, struct eb_error *err)
{
	EB_AUTO_FREE char *real = realpath(path, NULL); /* often a link into a dotfiles folder */
	struct stat status;
	mode_t mode = stat(path, &status) == 0 ? status.st_mode & 0777 : 0600;
	int r = check_result(path, edit, err);

	return r < 0 ? r : eb_file_replace(real ? real : path, eb_buf_span(&edit->out), mode, err);
}

static int edit_file(const char *path, struct edit edit, struct eb_error *err)
{
	EB_CLEANUP(eb_contexts_clear) struct eb_contexts contexts = { 0 };
	EB_CLEANUP(eb_buf_wipe) struct eb_buf original = { 0 };
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };
	int r = eb_file_read(path, EB_CONFIG_BYTES_MAX, &original, err);

	if (r < 0 && r != -ENOENT)
		return r;
	r = eb_contexts_parse(path, eb_buf_span(&original), &contexts, err);
	if (r < 0)
		return r;
	edit.context = eb_contexts_find(&contexts, edit.name);
	if (!edit.context && !edit.values)
		return 0;
	edit.newline = strstr(eb_buf_text(&original), "\r\n") ? "\r\n" : "\n";
	eb_buf_append(&text, original.data, original.size);
	r = eb_text_normalize(&text, err);
	if (r < 0)
		return r;
	rewrite(&edit, (char *)eb_buf_text(&text));
	if (!eb_span_equal(eb_buf_span(&edit.out), eb_buf_span(&original)))
		r = save(path, &edit, err);
	eb_buf_wipe(&edit.out);
	return r;
}

static int edit_locked(struct edit edit, struct eb_error *err)
{
	EB_AUTO_FREE char *path = NULL;
	int r = eb_config_path("config", &path, err);

	if (r < 0)
		return r;

	EB_AUTO_FREE char *copy = eb_strdup(path);
	const char *folder = dirname(copy);

	r = eb_make_private_folder(folder, err);
	if (r < 0)
		return r;

	/* The file itself is replaced, so it is the folder that is locked. */
	EB_AUTO_CLOSE int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (lock < 0 || flock(lock, LOCK_EX) < 0)
		return eb_error_errno(err, "cannot lock %s", folder);
	return edit_file(path, edit, err);
}

int eb_context_register(const char *name, const struct eb_setting_values *values,
			struct eb_error *err)
{
	int r = edit_locked((struct edit){ .name = name, .values = values }, err);

	return r < 0 ? eb_error_wrap(err, r, "cannot register the context '%s'", name) : 0;
}

int eb_context_remove(const char *name, struct eb_error *err)
{
	int r = edit_locked((struct edit){ .name = name }, err);

	return r < 0 ? eb_error_wrap(err, r, "cannot remove the context '%s'", name) : 0;
}
