/* backend_bucket.c - backups as the objects of an S3 folder.
 *
 * Bytes go both ways one part at a time, so that a retry repeats little, and no connection waits
 * while etcd is slow.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "backup/backend.h"
#include "backup/s3_request.h"
#include "base/log.h"
#include "base/text.h"

#define PEEK_BYTES (8 * EB_KIB)
#define PART_BYTES EB_S3_BODY_MAX
#define PARTS_MAX 10000
#define PAGES_MAX 100000
#define LISTED_MAX 500000
#define ABORT_MS 10000

struct bucket {
	struct eb_backend backend;
	const struct eb_ctx *ctx;
	struct eb_s3_settings settings;
	struct eb_s3 *s3;
	struct eb_s3_reply reply;

	/* The object that is being written or read. */
	char *name;
	uint64_t size;

	struct eb_buf part;	 /* not sent yet */
	struct eb_buf upload;	 /* "uploadId=...", from its start until it is completed */
	struct eb_buf part_list; /* XML */
	unsigned parts;

	uint64_t fetched; /* up to the end of reply.body */
	size_t taken;	  /* of reply.body */
};

static int send_request(const struct eb_ctx *ctx, struct bucket *bucket, const char *verb,
			struct eb_s3_request request, struct eb_error *err)
{
	int r = eb_s3_send(ctx, bucket->s3, &request, &bucket->reply, err);

	return r < 0 ? eb_error_wrap(err, r, "cannot %s %s%s", verb, bucket->backend.where,
				     request.name ? request.name : "")
		     : 0;
}

static int bad_answer(const struct bucket *bucket, const char *fault, struct eb_error *err)
{
	return eb_error_set(err, -EIO, "%s does not answer as S3 does: %s; check the endpoint",
			    bucket->settings.url, fault);
}

static void choose(struct bucket *bucket, const char *name)
{
	free(bucket->name);
	bucket->name = eb_strdup(name);
	bucket->size = bucket->fetched = 0;
}

/* "bytes FIRST-LAST/SIZE" */
static bool read_range(struct eb_s3_reply *reply, uint64_t first, uint64_t *size)
{
	const char *text = eb_buf_text(&reply->content_range);
	EB_AUTO_FREE char *start =
		eb_format("bytes %" PRIu64 "-%" PRIu64 "/", first, first + reply->body.size - 1);

	return reply->body.size > 0 && strncmp(text, start, strlen(start)) == 0 &&
	       eb_parse_u64(text + strlen(start), size, NULL) == 0;
}

/* Leaves up to `count` bytes in reply.body, and tells the object's size. */
static int fetch(struct bucket *bucket, uint64_t first, size_t count, uint64_t *size,
		 struct eb_error *err)
{
	EB_AUTO_FREE char *range = eb_format("%" PRIu64 "-%" PRIu64, first, first + count - 1);
	struct eb_s3_reply *reply = &bucket->reply;
	int r = send_request(
		bucket->ctx, bucket, "read",
		(struct eb_s3_request){ .method = "GET", .name = bucket->name, .range = range },
		err);

	/* An empty object has no range at all; and a server may send a small one whole. */
	if (r < 0 && reply->status == 416 && first == 0)
		reply->body.size = 0;
	else if (r < 0)
		return r;
	if (reply->status != 206 && first == 0) {
		*size = reply->body.size;
		return 0;
	}
	return read_range(reply, first, size) ? 0 : bad_answer(bucket, "a range is wrong", err);
}

static int fetch_next(struct bucket *bucket, size_t count, struct eb_error *err)
{
	int r = fetch(bucket, bucket->fetched, count, &bucket->size, err);

	bucket->taken = 0;
	bucket->fetched += bucket->reply.body.size;
	return r;
}

static int open_backup(struct eb_backend *backend, const char *name, struct eb_error *err)
{
	choose((struct bucket *)backend, name);
	return fetch_next((struct bucket *)backend, PART_BYTES, err);
}

static int peek(struct eb_backend *backend, const char *name, struct eb_error *err)
{
	choose((struct bucket *)backend, name);
	return fetch_next((struct bucket *)backend, PEEK_BYTES, err);
}

static ssize_t read_bytes(struct eb_backend *backend, void *out, size_t size, struct eb_error *err)
{
	struct bucket *bucket = (struct bucket *)backend;
	const struct eb_buf *body = &bucket->reply.body;
	size_t done = 0;

	while (done < size && (bucket->taken < body->size || bucket->fetched < bucket->size)) {
		int r = bucket->taken < body->size ? 0 : fetch_next(bucket, PART_BYTES, err);

		if (r < 0)
			return r;

		size_t count = EB_MIN(size - done, body->size - bucket->taken);

		memcpy((uint8_t *)out + done, body->data + bucket->taken, count);
		bucket->taken += count;
		done += count;
	}
	return (ssize_t)done;
}

static int create(struct eb_backend *backend, const char *name, struct eb_error *err)
{
	struct bucket *bucket = (struct bucket *)backend;

	(void)err;
	choose(bucket, name);
	eb_buf_reset(&bucket->part, PART_BYTES);
	bucket->part_list.size = 0;
	bucket->parts = 0;
	return 0;
}

static int start_upload(struct bucket *bucket, struct eb_error *err)
{
	int r = send_request(bucket->ctx, bucket, "write",
			     (struct eb_s3_request){ .method = "POST",
						     .name = bucket->name,
						     .query = "uploads=",
						     .expected = "InitiateMultipartUploadResult" },
			     err);

	if (r < 0)
		return r;
	if (!bucket->reply.answer.upload_id)
		return bad_answer(bucket, "an upload has no id", err);
	eb_buf_printf(&bucket->upload, "uploadId=");
	eb_url_append_text(&bucket->upload, bucket->reply.answer.upload_id, "");
	return 0;
}

static int put_part(struct bucket *bucket, const char *query, struct eb_error *err)
{
	int r = send_request(bucket->ctx, bucket, "write",
			     (struct eb_s3_request){ .method = "PUT",
						     .name = bucket->name,
						     .query = query,
						     .body = eb_buf_span(&bucket->part) },
			     err);

	bucket->part.size = 0;

	/* Or any web server that says yes to everything would pass for a bucket. */
	if (r == 0 && bucket->reply.etag.size == 0)
		return bad_answer(bucket, "what it stored has no ETag", err);
	return r;
}

static int send_part(struct bucket *bucket, struct eb_error *err)
{
	if (bucket->parts == PARTS_MAX)
		return eb_error_set(err, -EFBIG, "a backup in S3 can be %s at most; use --dir",
				    eb_text_size((uint64_t)PARTS_MAX * PART_BYTES).text);

	int r = bucket->parts == 0 ? start_upload(bucket, err) : 0;

	if (r < 0)
		return r;

	EB_AUTO_FREE char *query =
		eb_format("partNumber=%u&%s", ++bucket->parts, eb_buf_text(&bucket->upload));

	r = put_part(bucket, query, err);
	if (r < 0)
		return r;
	eb_buf_printf(&bucket->part_list, "<Part><PartNumber>%u</PartNumber><ETag>", bucket->parts);
	eb_xml_append_text(&bucket->part_list, eb_buf_text(&bucket->reply.etag));
	eb_buf_printf(&bucket->part_list, "</ETag></Part>");
	return 0;
}

static int write_bytes(struct eb_backend *backend, struct eb_span bytes, struct eb_error *err)
{
	struct bucket *bucket = (struct bucket *)backend;

	bucket->size += bytes.size;
	for (size_t done = 0; done < bytes.size;) {
		int r = bucket->part.size == PART_BYTES ? send_part(bucket, err) : 0;

		if (r < 0)
			return r;

		size_t count = EB_MIN(bytes.size - done, PART_BYTES - bucket->part.size);

		eb_buf_append(&bucket->part, bytes.data + done, count);
		done += count;
	}
	return 0;
}

static int complete_upload(struct bucket *bucket, struct eb_error *err)
{
	EB_AUTO_FREE char *xml = eb_format("<CompleteMultipartUpload>%s</CompleteMultipartUpload>",
					   eb_buf_text(&bucket->part_list));
	uint64_t size = 0;
	int r = send_request(bucket->ctx, bucket, "write",
			     (struct eb_s3_request){ .method = "POST",
						     .name = bucket->name,
						     .query = eb_buf_text(&bucket->upload),
						     .body = eb_span_text(xml),
						     .expected = "CompleteMultipartUploadResult" },
			     err);

	/* The upload is gone if a try whose answer was lost has completed it. */
	if (r < 0 && eb_s3_reply_has_code(&bucket->reply, "NoSuchUpload") &&
	    fetch(bucket, 0, 1, &size, NULL) == 0 && size == bucket->size)
		r = 0;
	if (r == 0)
		bucket->upload.size = 0;
	return r;
}

static int commit(struct eb_backend *backend, struct eb_error *err)
{
	struct bucket *bucket = (struct bucket *)backend;

	if (bucket->parts == 0)
		return put_part(bucket, NULL, err);

	int r = send_part(bucket, err);

	return r < 0 ? r : complete_upload(bucket, err);
}

static void discard(struct eb_backend *backend)
{
	struct bucket *bucket = (struct bucket *)backend;
	struct eb_error why = { 0 };

	eb_buf_clear(&bucket->part);
	if (bucket->upload.size == 0)
		return;

	int r = send_request(EB_BACKGROUND, bucket, "abort the upload of",
			     (struct eb_s3_request){ .method = "DELETE",
						     .name = bucket->name,
						     .query = eb_buf_text(&bucket->upload),
						     .timeout_ms = ABORT_MS },
			     &why);

	bucket->upload.size = 0;
	if (r < 0 && !eb_s3_reply_has_code(&bucket->reply, "NoSuchUpload"))
		eb_log(EB_LOG_WARNING, "parts stay in the bucket: %s", eb_error_message(&why).text);
}

/* `token` is NULL for the first page. */
static int list_page(struct bucket *bucket, const char *token, struct eb_backup_list *list,
		     struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf query = { 0 };
	const struct eb_s3_answer *answer = &bucket->reply.answer;
	const char *folder = bucket->settings.folder;

	if (token) {
		eb_buf_printf(&query, "continuation-token=");
		eb_url_append_text(&query, token, "");
		eb_buf_printf(&query, "&");
	}
	eb_buf_printf(&query, "delimiter=%%2F&encoding-type=url&list-type=2&prefix=");
	eb_url_append_text(&query, folder, "");

	int r = send_request(bucket->ctx, bucket, "list",
			     (struct eb_s3_request){ .method = "GET",
						     .query = eb_buf_text(&query),
						     .expected = "ListBucketResult" },
			     err);

	/* No name has a slash, so whatever lies deeper is passed over too. */
	for (size_t i = 0; r == 0 && i < answer->object_count; i++)
		if (strncmp(answer->objects[i].key, folder, strlen(folder)) == 0)
			eb_backup_list_offer(list, answer->objects[i].key + strlen(folder),
					     answer->objects[i].size);
	return r;
}

static int list_backups(struct eb_backend *backend, struct eb_backup_list *list,
			struct eb_error *err)
{
	struct bucket *bucket = (struct bucket *)backend;
	struct eb_s3_answer *answer = &bucket->reply.answer;
	EB_AUTO_FREE char *token = NULL;

	for (int page = 0; page < PAGES_MAX; page++) {
		int r = list_page(bucket, token, list, err);

		if (r < 0 || !answer->truncated)
			return r;
		if (list->count > LISTED_MAX)
			return eb_error_set(err, -EIO,
					    "%s lists over %d backups; use another folder",
					    backend->where, LISTED_MAX);
		if (!answer->next_token || (token && strcmp(token, answer->next_token) == 0))
			break;
		free(token);
		token = EB_TAKE(answer->next_token);
	}
	return bad_answer(bucket, "its listing does not come to an end", err);
}

static int remove_backup(struct eb_backend *backend, const char *name, struct eb_error *err)
{
	struct bucket *bucket = (struct bucket *)backend;
	int r = send_request(bucket->ctx, bucket, "remove",
			     (struct eb_s3_request){ .method = "DELETE", .name = name }, err);

	return r == -ENOENT ? 0 : r;
}

static void free_bucket(struct eb_backend *backend)
{
	struct bucket *bucket = (struct bucket *)backend;

	eb_s3_close(bucket->s3);
	eb_s3_settings_clear(&bucket->settings);
	eb_s3_reply_clear(&bucket->reply);
	eb_buf_clear(&bucket->part);
	eb_buf_clear(&bucket->upload);
	eb_buf_clear(&bucket->part_list);
	free(bucket->name);
	free(bucket);
}

int eb_backend_of_bucket(const struct eb_ctx *ctx, const struct eb_s3_options *options,
			 struct eb_backend **out, struct eb_error *err)
{
	static const struct eb_backend_kind kind = {
		.create = create,
		.write = write_bytes,
		.commit = commit,
		.discard = discard,
		.open = open_backup,
		.read = read_bytes,
		.peek = peek,
		.list = list_backups,
		.remove = remove_backup,
		.free = free_bucket,
	};
	struct bucket *bucket = EB_NEW(struct bucket);
	EB_AUTO(eb_backend_free) struct eb_backend *backend = &bucket->backend;

	backend->kind = &kind;
	bucket->ctx = ctx;

	int r = eb_s3_settings_make(options, &bucket->settings, err);

	if (r == 0)
		r = eb_s3_open(&bucket->settings, &bucket->s3, err);
	if (r < 0)
		return r;
	backend->where = eb_strdup(bucket->settings.where);
	backend->retention = bucket->settings.retention;
	*out = EB_TAKE(backend);
	return 0;
}
