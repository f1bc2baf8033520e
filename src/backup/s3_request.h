/* s3_request.h - one signed request to a bucket, with retries. Use from one thread at a time. */
#pragma once
#include "backup/s3_settings.h"
#include "backup/s3_xml.h"
#include "base/ctx.h"

/* No answer's body may be longer. */
#define EB_S3_BODY_MAX ((size_t)8 << 20)

struct eb_s3;

/* Borrows the settings. */
int eb_s3_open(const struct eb_s3_settings *settings, struct eb_s3 **out, struct eb_error *err);
void eb_s3_close(struct eb_s3 *s3); /* accepts NULL */

struct eb_s3_request {
	const char *method;
	const char *name;  /* of an object in the folder; NULL: the bucket */
	const char *query; /* encoded, sorted by name, each name with its '='; or NULL */
	struct eb_span body;
	const char *range;    /* "0-99", or NULL */
	const char *expected; /* the outermost element of a good answer, or NULL if it is no XML */
	int64_t timeout_ms;   /* if it is to be shorter than the settings' */
};

/* All zeros is empty; one may be used again. */
struct eb_s3_reply {
	long status;
	struct eb_buf body;
	struct eb_s3_answer answer; /* of an error, or where one was expected */
	struct eb_buf etag;
	struct eb_buf content_range;
};

void eb_s3_reply_clear(struct eb_s3_reply *reply);
bool eb_s3_reply_has_code(const struct eb_s3_reply *reply, const char *code);

/* Tries again after a broken connection or a transient fault of the server's. Follows no redirect.
 * -ENOENT: no such object.  */
int eb_s3_send(const struct eb_ctx *ctx, struct eb_s3 *s3, const struct eb_s3_request *request,
	       struct eb_s3_reply *reply, struct eb_error *err);
