/* rescue.c - write a draft to the rescue folder. */
#include "rescue/rescue.h"

#include <errno.h>

#include "base/file.h"
#include "base/log.h"
#include "base/system.h"
#include "rescue/folder.h"
#include "store/format/protobuf.h"
#include "store/format/record_file.h"

#define SOURCE_TIMEOUT_MS 1000

struct job {
	struct eb_store *store;
	struct eb_draft *draft;
	const struct eb_rescue_request *request;
	struct eb_draft_layout layout;
	const char *file_path;
};

static void encode_source(const struct job *job, const struct eb_cipher *cipher, struct eb_buf *out)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf plain = { 0 };

	eb_manifest_encode(&eb_reader_generation(job->layout.source)->root, 1,
			   cipher ? &plain : out);
	if (cipher)
		eb_seal(cipher, eb_span_text(EB_RESCUE_SOURCE_CONTEXT), eb_buf_span(&plain), out);
}

static int write_header(const struct job *job, bool whole, struct eb_rescue_file *file,
			struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf source = { 0 };
	Etcdblob__RescueHeader header = ETCDBLOB__RESCUE_HEADER__INIT;
	const struct eb_reader *base = eb_draft_base(job->draft);

	EB_CLEANUP(eb_settings_clear) struct eb_settings settings = { 0 };

	eb_namespace_copy_settings(job->store->ns, &settings);
	header.time = eb_wall_ns();
	header.prefix = eb_field_of_text(job->store->ns->config.prefix);
	header.namespace_name = eb_field_of_text(eb_store_namespace(job->store));
	header.store_id = eb_field_of(settings.store_id, sizeof(settings.store_id));
	header.wrapped_key = eb_field_of(settings.wrapped_key.data, settings.wrapped_key.size);
	header.key_fingerprint = settings.key_fingerprint;
	header.path = eb_field_of_text(job->request->path);
	header.reason = eb_field_of_text(job->request->reason);
	header.mode = job->request->mode & 07777;
	header.only_new = job->request->only_new;
	header.size = eb_draft_size(job->draft);
	if (base) {
		header.base_id = eb_reader_generation(base)->id;
		header.base_number = eb_reader_generation(base)->number;
	}
	if (!whole) {
		encode_source(job, file->cipher, &source);
		header.kept = job->layout.kept;
		header.source = eb_field_of(source.data, source.size);
	}
	return eb_rescue_write_header(file, &header, err);
}

static int write_range(const struct eb_ctx *ctx, const struct job *job, struct eb_rescue_file *file,
		       uint64_t start, uint64_t end, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf block = { 0 };

	for (uint64_t at = start; at < end; at += block.size) {
		size_t size = (size_t)EB_MIN(end - at, EB_RESCUE_BLOCK_MAX);

		block.size = 0;
		ssize_t got =
			eb_draft_read(ctx, job->draft, eb_buf_reserve(&block, size), size, at, err);

		if (got < 0)
			return (int)got;
		if ((size_t)got < size)
			return eb_error_set(err, -EIO, "the draft is shorter than its changes");
		block.size = size;

		int r = eb_rescue_write_block(file, at, eb_buf_span(&block), err);

		if (r < 0)
			return r;
	}
	return 0;
}

static int write_file(const struct eb_ctx *ctx, const struct job *job, bool whole,
		      struct eb_error *err)
{
	EB_CLEANUP(eb_new_file_discard) struct eb_new_file out = { 0 };
	int r = eb_new_file_open(&out, job->file_path, 0600, err);

	if (r < 0)
		return r;

	/* A rekey meanwhile must not bring in a data key that the header lacks. */
	const struct eb_cipher *shared = job->store->ns->keys.coding.cipher;
	EB_AUTO(eb_cipher_free) struct eb_cipher *cipher = shared ? eb_cipher_copy(shared) : NULL;
	struct eb_rescue_file file = { .fd = out.fd, .cipher = cipher };
	uint64_t done = whole ? job->layout.kept : 0;

	r = write_header(job, whole, &file, err);
	if (r == 0)
		r = write_range(ctx, job, &file, 0, done, err);
	for (size_t i = 0; r == 0 && i < job->layout.extent_count; i++) {
		const struct eb_extent *extent = &job->layout.extents[i];

		r = write_range(ctx, job, &file, EB_MAX(extent->start, done), extent->end, err);
	}
	if (r == 0)
		r = eb_rescue_write_block(&file, eb_draft_size(job->draft), (struct eb_span){ 0 },
					  err);
	return r < 0 ? r : eb_new_file_commit(&out, err);
}

static int write_whole_or_changes(const struct eb_ctx *ctx, const struct job *job,
				  uint64_t space_left, struct eb_error *err)
{
	if (job->layout.kept == 0)
		return write_file(ctx, job, true, err);

	ctx = EB_CTX_WITH_TIMEOUT(ctx, SOURCE_TIMEOUT_MS);
	if (job->layout.kept <= space_left && write_file(ctx, job, true, NULL) == 0)
		return 0;
	return write_file(ctx, job, false, err);
}

static int rescue(const struct eb_ctx *ctx, struct job job, const char *replaces,
		  const struct eb_rescue_id *id, struct eb_error *err)
{
	EB_AUTO_FREE char *path = NULL;
	uint64_t space_left = 0;
	int r = eb_rescue_space_left(replaces, &space_left, err);

	if (r == 0)
		r = eb_rescue_path(id->text, &path, err);
	if (r < 0)
		return r;
	job.file_path = path;
	r = write_whole_or_changes(ctx, &job, space_left, err);
	if (r == 0 && replaces)
		eb_rescue_drop(replaces, NULL);
	return r;
}

int eb_rescue_draft(const struct eb_ctx *ctx, struct eb_store *store, struct eb_draft *draft,
		    const struct eb_rescue_request *request, struct eb_rescue_id *id,
		    struct eb_error *err)
{
	struct job job = { store, draft, request, eb_draft_layout(draft), NULL };
	struct eb_rescue_id chosen = eb_rescue_new_id();
	struct eb_error why = { 0 };
	int r = rescue(ctx, job, request->replaces ? request->replaces->text : NULL, &chosen, &why);

	if (r < 0) {
		eb_log(EB_LOG_ERROR, "%s was not saved, and could not be rescued either: %s",
		       request->path, eb_error_message(&why).text);
		return eb_error_copy(err, r, &why);
	}
	EB_AUTO_FREE char *reason =
		request->reason_reported ? NULL : eb_format(" (%s)", request->reason);

	eb_log(EB_LOG_WARNING,
	       "%s was not saved%s; its bytes are kept: 'etcdblob recover publish %s'",
	       request->path, reason ? reason : "", chosen.text);
	if (id)
		*id = chosen;
	return 0;
}
