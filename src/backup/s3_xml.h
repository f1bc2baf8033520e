/* s3_xml.h - S3's text forms: the XML of its answers, and escaping. */
#pragma once
#include "base/buf.h"

struct eb_s3_object {
	char *key;
	uint64_t size;
};

/* The fields that we use of any answer. One that it lacks is NULL. All zeros is empty. */
struct eb_s3_answer {
	char *root; /* the outermost element's name */
	char *code;
	char *message;
	char *region;
	char *upload_id;
	char *next_token;
	bool truncated;
	struct eb_s3_object *objects;
	size_t object_count;
};

/* False, leaving the answer empty, unless the bytes are well-formed XML with no document type. */
bool eb_s3_answer_parse(struct eb_span xml, struct eb_s3_answer *answer);
void eb_s3_answer_clear(struct eb_s3_answer *answer);
bool eb_s3_answer_is(const struct eb_s3_answer *answer, const char *root);

void eb_xml_append_text(struct eb_buf *out, const char *text);

/* Percent-encodes exactly as a signature requires, but for the characters in `keep`. */
void eb_url_append_text(struct eb_buf *out, const char *text, const char *keep);
