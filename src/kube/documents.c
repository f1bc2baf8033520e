#include "kube/documents.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

#define WHITE_SPACE " \t\r\n"
#define BLOCK EB_MIB

static int too_large(struct eb_error *err)
{
	return eb_error_set(err, -EFBIG, "it is over the limit of %s; give fewer objects at a time",
			    eb_text_size(EB_KUBE_INPUT_MAX).text);
}

/* Only UTF-16, which starts with its mark, may hold a zero byte. */
static bool is_binary(const struct eb_buf *text, size_t from)
{
	return text->data[0] < 0xfe && memchr(text->data + from, 0, text->size - from);
}

int eb_kube_read_text(int fd, struct eb_buf *text, struct eb_error *err)
{
	struct stat status;

	if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
	    (uint64_t)status.st_size > EB_KUBE_INPUT_MAX)
		return too_large(err);
	for (;;) {
		size_t from = text->size;
		size_t wanted = EB_MIN(BLOCK, EB_KUBE_INPUT_MAX - from);
		uint8_t surplus = 0;
		ssize_t got = wanted ? eb_read_all(fd, eb_buf_reserve(text, wanted), wanted)
				     : eb_read_all(fd, &surplus, 1);

		if (got < 0)
			return eb_error_set(err, (int)got, "cannot read it: %s",
					    strerror((int)-got));
		if (wanted == 0)
			return got ? too_large(err) : 0;
		text->size += (size_t)got;
		/* The parser will refuse that, so the rest need not be read. */
		if ((size_t)got < wanted || is_binary(text, from))
			return 0;
	}
}

/* At least as many as the JSON has. */
static size_t count_values(const char *text)
{
	size_t count = 0;
	bool quoted = false;

	for (const char *at = text; (at = strpbrk(at, quoted ? "\"\\" : "\",[{")); at++) {
		if (*at == '"')
			quoted = !quoted;
		else if (!quoted)
			count++;
		else if (at[1])
			at++;
	}
	return count;
}

/* Documents follow each other with nothing between, as jq prints them. */
static bool parse_json(const char *text, size_t size, json_t *documents, json_error_t *problem)
{
	for (size_t at = 0; (at += strspn(text + at, WHITE_SPACE)) < size;
	     at += (size_t)problem->position) {
		json_t *document = json_loadb(
			text + at, size - at,
			JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, problem);

		if (!document) {
			for (size_t i = 0; i < at; i++)
				problem->line += text[i] == '\n';
			return false;
		}
		json_array_append_new(documents, document);
	}
	return true;
}

int eb_kube_parse_documents(struct eb_buf *text, json_t *documents, struct eb_error *err)
{
	json_error_t problem;

	if (text->size > EB_KUBE_INPUT_MAX)
		return too_large(err);
	if (eb_text_normalize(text, err) < 0)
		return -EINVAL;

	const char *start = eb_buf_text(text);
	char first = start[strspn(start, WHITE_SPACE)];
	struct eb_span whole = eb_span_of(start, text->size);

	if (first != '{' && first != '[')
		return eb_kube_parse_yaml(whole, documents, err);
	if (count_values(start) > EB_KUBE_VALUES_MAX)
		return eb_kube_too_many_values(err);
	if (parse_json(start, text->size, documents, &problem))
		return 0;

	enum json_error_code code = json_error_code(&problem);

	/* YAML may start with a bracket too, and may put "---" between JSON documents. */
	json_array_clear(documents);
	if (code == json_error_invalid_syntax && eb_kube_parse_yaml(whole, documents, NULL) == 0)
		return 0;
	return eb_error_set(err, -EINVAL, "it %s at line %d, column %d",
			    code == json_error_premature_end_of_input ? "ends too soon"
			    : code == json_error_duplicate_key	      ? "repeats a key"
								      : "is not JSON",
			    problem.line, problem.column);
}
