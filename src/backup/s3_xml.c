#include "backup/s3_xml.h"

#include <ctype.h>
#include <expat.h>
#include <limits.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define UNRESERVED "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~"
#define DEPTH_MAX 32

struct parser {
	XML_Parser expat;
	struct eb_s3_answer *answer;
	size_t depth;
	bool in_object;
	bool keys_encoded;
	struct eb_s3_object object;
	struct eb_buf text;
};

static void replace(char **field, const char *text)
{
	free(*field);
	*field = eb_strdup(text);
}

static void on_start(void *context, const char *name, const char **attributes)
{
	struct parser *parser = context;

	(void)attributes;
	parser->text.size = 0;
	if (++parser->depth > DEPTH_MAX)
		XML_StopParser(parser->expat, XML_FALSE);
	if (parser->depth == 1)
		replace(&parser->answer->root, name);
	if (parser->depth == 2)
		parser->in_object = strcmp(name, "Contents") == 0;
}

static void on_text(void *context, const char *text, int size)
{
	eb_buf_append(&((struct parser *)context)->text, text, (size_t)size);
}

static void end_field(struct parser *parser, const char *name, const char *text)
{
	struct eb_s3_answer *answer = parser->answer;
	const struct {
		const char *name;
		char **value;
	} fields[] = {
		{ "Code", &answer->code },
		{ "Message", &answer->message },
		{ "Region", &answer->region },
		{ "UploadId", &answer->upload_id },
		{ "NextContinuationToken", &answer->next_token },
	};

	for (size_t i = 0; i < EB_COUNT(fields); i++)
		if (strcmp(name, fields[i].name) == 0)
			replace(fields[i].value, *text ? text : NULL);
	if (strcmp(name, "IsTruncated") == 0)
		eb_parse_bool(text, &answer->truncated, NULL);
	if (strcmp(name, "EncodingType") == 0)
		parser->keys_encoded = strcmp(text, "url") == 0;
	if (parser->object.key)
		EB_PUSH(answer->objects, answer->object_count, parser->object);
	parser->object = (struct eb_s3_object){ 0 };
}

static void on_end(void *context, const char *name)
{
	struct parser *parser = context;
	const char *text = eb_buf_text(&parser->text);
	bool of_object = parser->depth == 3 && parser->in_object;

	if (parser->depth == 2)
		end_field(parser, name, text);
	if (of_object && strcmp(name, "Key") == 0)
		replace(&parser->object.key, text);
	if (of_object && strcmp(name, "Size") == 0)
		eb_parse_u64(text, &parser->object.size, NULL);
	parser->depth--;
}

/* With no document type there are no entities to expand. */
static void on_doctype(void *context, const char *name, const char *system, const char *public,
		       int has_subset)
{
	(void)name, (void)system, (void)public, (void)has_subset;
	XML_StopParser(((struct parser *)context)->expat, XML_FALSE);
}

/* In place. A listing writes a space as '+'. An encoded NUL stays as it is. */
static void decode_key(char *key)
{
	char *out = key;

	for (const char *at = key; *at; at++) {
		uint8_t byte = 0;

		if (at[0] == '%' && at[1] && at[2]) {
			const char digits[] = { (char)tolower((uint8_t)at[1]),
						(char)tolower((uint8_t)at[2]), '\0' };

			if (eb_hex_decode(digits, &byte, 1) && byte) {
				*out++ = (char)byte;
				at += 2;
				continue;
			}
		}
		*out++ = (char)(*at == '+' ? ' ' : *at);
	}
	*out = '\0';
}

bool eb_s3_answer_parse(struct eb_span xml, struct eb_s3_answer *answer)
{
	struct parser parser = { .expat = eb_must(XML_ParserCreate(NULL)), .answer = answer };

	/* While S3 works on a long request it sends spaces, even before the declaration. */
	while (xml.size > 0 && isspace(*xml.data))
		xml = eb_span_of(xml.data + 1, xml.size - 1);
	*answer = (struct eb_s3_answer){ 0 };
	XML_SetUserData(parser.expat, &parser);
	XML_SetElementHandler(parser.expat, on_start, on_end);
	XML_SetCharacterDataHandler(parser.expat, on_text);
	XML_SetStartDoctypeDeclHandler(parser.expat, on_doctype);

	bool whole = xml.size <= INT_MAX && XML_Parse(parser.expat, (const char *)xml.data,
						      (int)xml.size, XML_TRUE) == XML_STATUS_OK;

	XML_ParserFree(parser.expat);
	free(parser.object.key);
	eb_buf_clear(&parser.text);
	if (!whole)
		eb_s3_answer_clear(answer);
	for (size_t i = 0; parser.keys_encoded && i < answer->object_count; i++)
		decode_key(answer->objects[i].key);
	return whole;
}

void eb_s3_answer_clear(struct eb_s3_answer *answer)
{
	for (size_t i = 0; i < answer->object_count; i++)
		free(answer->objects[i].key);
	free(answer->objects);
	free(answer->root);
	free(answer->code);
	free(answer->message);
	free(answer->region);
	free(answer->upload_id);
	free(answer->next_token);
	*answer = (struct eb_s3_answer){ 0 };
}

bool eb_s3_answer_is(const struct eb_s3_answer *answer, const char *root)
{
	return answer->root && strcmp(answer->root, root) == 0;
}

void eb_xml_append_text(struct eb_buf *out, const char *text)
{
	for (; *text; text++) {
		if (strchr("&<>\r", *text))
			eb_buf_printf(out, "&#%d;", *text);
		else
			eb_buf_append(out, text, 1);
	}
}

void eb_url_append_text(struct eb_buf *out, const char *text, const char *keep)
{
	for (; *text; text++) {
		if (strchr(UNRESERVED, *text) || strchr(keep, *text))
			eb_buf_append(out, text, 1);
		else
			eb_buf_printf(out, "%%%02X", (uint8_t)*text);
	}
}
