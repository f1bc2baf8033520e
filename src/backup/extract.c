#include "backup/extract.h"

#include <errno.h>
#include <string.h>

#include "backup/picker.h"
#include "backup/records.h"
#include "chunk/cipher.h"
#include "store/file.h"
#include "store/format/listing.h"
#include "store/format/protobuf.h"
#include "store/format/record_other.h"
#include "store/namespace/key_wrap.h"

struct extractor {
	struct eb_backup_load *load;
	const struct eb_extraction *request;
	struct eb_cipher *cipher;
	struct eb_records records;
	struct eb_picker picker;
	bool located;
	struct eb_found found;
};

static void extractor_clear(struct extractor *extractor)
{
	eb_found_clear(&extractor->found);
	eb_picker_clear(&extractor->picker);
	eb_records_clear(&extractor->records);
	eb_cipher_free(extractor->cipher);
}

static int take_key(struct extractor *extractor, struct eb_error *err)
{
	EB_CLEANUP(eb_settings_clear) struct eb_settings settings = { 0 };
	const struct eb_archive_header *header = &extractor->load->header;
	int r = eb_settings_decode(eb_buf_span(&header->settings), &settings, err);

	if (r == 0)
		r = eb_settings_unwrap_key(&settings, header->id.namespace_name,
					   extractor->request->key_file, &extractor->cipher, err);
	extractor->records.keys.coding.cipher = extractor->cipher;
	extractor->picker.coding.cipher = extractor->cipher;
	return r;
}

static bool was_left_out(const struct eb_buf *paths, const char *path)
{
	EB_AUTO_FREE char *tidy = eb_path_tidy(path);

	for (size_t at = 0; at < paths->size; at += strlen((const char *)paths->data + at) + 1)
		if (strcmp((const char *)paths->data + at, tidy) == 0)
			return true;
	return false;
}

/* Once the records have all come. */
static int locate(struct extractor *extractor, struct eb_error *err)
{
	const struct eb_extraction *request = extractor->request;
	int r = eb_records_find(&extractor->records, request->path, request->ref, &extractor->found,
				err);

	if (r == -ENOENT && was_left_out(&extractor->load->header.left_out, request->path))
		eb_error_set(err, r, "it has S3 settings, which a plain backup leaves out");
	if (r == 0)
		r = eb_picker_want(&extractor->picker, &extractor->found.root, err);
	if (r == 0)
		r = eb_picker_want(&extractor->picker, &extractor->found.listing, err);
	extractor->located = r == 0;
	eb_records_clear(&extractor->records);
	return eb_blame_path(request->path, r, err);
}

static bool is_complete(const struct extractor *extractor)
{
	return extractor->located && extractor->picker.missing == 0;
}

static int take_record(const char *key, struct eb_span value, void *context, struct eb_error *err)
{
	struct extractor *extractor = context;

	(void)err;
	if (!extractor->located)
		eb_records_add(&extractor->records, key, value);
	return 0;
}

static int take_chunk(const struct eb_id *id, struct eb_span stored, void *context,
		      struct eb_error *err)
{
	struct extractor *extractor = context;
	int r = extractor->located ? 0 : locate(extractor, err);

	if (r == 0)
		r = eb_picker_offer(&extractor->picker, id, stored, err);
	/* A pipe is read to its end, or its writer would fail. */
	return r == 0 && is_complete(extractor) && !extractor->picker.one_pass ? EB_E_PRIVATE : r;
}

static int run_pass(struct extractor *extractor, struct eb_error *err)
{
	struct eb_backup_load *load = extractor->load;
	EB_CLEANUP(eb_archive_clear) struct eb_archive archive = { 0 };
	const struct eb_dump_sink sink = { take_record, take_chunk, extractor };
	int r = load->backend->kind->open(load->backend, load->name, err);

	extractor->picker.one_pass = load->backend->one_pass;
	if (r == 0)
		r = eb_backup_load_begin(load, &archive, err);
	if (r == 0 && !extractor->located)
		r = take_key(extractor, err);
	if (r == 0)
		r = eb_archive_read_body(&archive, &sink, err);
	if (r == EB_E_PRIVATE || (r == EB_E_CORRUPT && is_complete(extractor)))
		return 0;
	return r == 0 && !extractor->located ? locate(extractor, err) : r;
}

static int gather(struct extractor *extractor, struct eb_error *err)
{
	for (;;) {
		size_t kept = extractor->picker.kept;
		int r = run_pass(extractor, err);

		if (r < 0 || is_complete(extractor))
			return r;
		if (extractor->picker.one_pass || extractor->picker.kept == kept)
			return eb_error_set(err, EB_E_CORRUPT, "it lacks chunks of %s",
					    extractor->request->path);
	}
}

static int append(struct eb_span bytes, void *buf, struct eb_error *err)
{
	(void)err;
	eb_buf_append(buf, bytes.data, bytes.size);
	return 0;
}

static int find_in_listing(struct extractor *extractor, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf bytes = { 0 };
	EB_CLEANUP(eb_tree_clear) struct eb_tree tree = { 0 };
	struct eb_found *found = &extractor->found;
	int r = found->listing.size > EB_LISTING_BYTES_MAX
			? eb_record_refuse(err, EB_E_CORRUPT, "listing")
			: eb_picker_stream(&extractor->picker, &found->listing, append, &bytes,
					   err);

	if (r == 0)
		r = eb_listing_decode(eb_buf_span(&bytes), &tree, err);
	if (r < 0)
		return r;

	const struct eb_tree_item *item = eb_tree_find(&tree, found->within);

	if (!item || !S_ISREG(item->mode))
		return eb_error_set(err, -ENOENT, "%s: its bundle has no regular file of that name",
				    extractor->request->path);
	found->root = item->root;
	return 0;
}

int eb_backup_extract(struct eb_backup_load *load, const struct eb_extraction *extraction,
		      struct eb_error *err)
{
	EB_CLEANUP(extractor_clear)
	struct extractor extractor = { .load = load, .request = extraction };
	int r = gather(&extractor, err);

	if (r == 0 && extractor.found.within)
		r = find_in_listing(&extractor, err);
	if (r == 0)
		r = eb_picker_stream(&extractor.picker, &extractor.found.root, extraction->sink,
				     extraction->context, err);
	return eb_backup_load_blame(load, r, err);
}
