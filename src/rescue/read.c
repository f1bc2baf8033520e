/* read.c - get a rescued draft's bytes back, or publish them. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "rescue/folder.h"
#include "store/format/record_file.h"
#include "store/namespace/keyfile.h"
#include "store/tree/lookup.h"
#include "store/tree/path.h"
#include "store/write/writer.h"

#define GAP_PIECE (256 * EB_KIB)

/* A rescued draft that is ready to be read. */
struct content {
	struct eb_rescue_input input;
	struct eb_cipher *own_cipher;
	struct eb_reader *source; /* NULL: every gap is zeros */
};

static void content_clear(struct content *content)
{
	eb_reader_close(content->source);
	eb_cipher_free(content->own_cipher);
	eb_rescue_input_clear(&content->input);
}

static struct eb_span span_of(ProtobufCBinaryData field)
{
	return eb_span_of(field.data, field.len);
}

static bool came_from(const struct content *content, struct eb_store *store)
{
	return store && eb_namespace_has_id(store->ns, span_of(content->input.header->store_id));
}

static int unlock(struct content *content, const struct eb_rescue_access *access,
		  struct eb_error *err)
{
	EB_AUTO(eb_master_key_free) struct eb_master_key *key = NULL;
	const Etcdblob__RescueHeader *header = content->input.header;

	/* Whatever the header says: it only repeats the settings, which anyone can have altered. */
	if (came_from(content, access->store) && access->store->ns->keys.coding.cipher) {
		content->input.file.cipher = access->store->ns->keys.coding.cipher;
		return 0;
	}
	if (!content->input.about.encrypted)
		return 0;
	if (!access->key_file)
		return eb_error_set(err, -ENOKEY,
				    "the draft is encrypted; give --key-file with key %s",
				    header->key_fingerprint);

	int r = eb_keyfile_load(access->key_file, &key, err);

	if (r < 0)
		return r;
	r = eb_cipher_unwrap(key, span_of(header->namespace_name), span_of(header->wrapped_key),
			     &content->own_cipher, NULL);
	if (r < 0)
		return eb_error_set(
			err, r, "%s holds key %s, but the draft was sealed under key %s",
			access->key_file, eb_master_key_fingerprint(key), header->key_fingerprint);
	content->input.file.cipher = content->own_cipher;
	return 0;
}

static int decode_source(const struct content *content, struct eb_chunk_ref *root,
			 struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf plain = { 0 };
	EB_AUTO_FREE struct eb_chunk_ref *items = NULL;
	const struct eb_cipher *cipher = content->input.file.cipher;
	struct eb_span bytes = span_of(content->input.header->source);
	size_t count = 0;
	int r = cipher ? eb_unseal_written(cipher, EB_ANY_DATA_KEY,
					   eb_span_text(EB_RESCUE_SOURCE_CONTEXT), bytes, &plain,
					   err)
		       : 0;

	if (r == 0)
		r = eb_manifest_decode(cipher ? eb_buf_span(&plain) : bytes, &items, &count, err);
	if (r < 0)
		return r;
	if (count != 1 || items[0].size < content->input.header->kept)
		return eb_error_set(err, EB_E_CORRUPT, "the rescue file does not name its base");
	*root = items[0];
	return 0;
}

static int base_error(int r, struct eb_error *err)
{
	if (!eb_lost_race(r) && r != EB_E_CORRUPT && r != -ENOENT)
		return r;
	return eb_error_set(
		err, r == EB_E_CORRUPT ? r : EB_E_CONFLICT,
		"the generation that the draft was edited from is gone or damaged, so only "
		"'etcdblob recover get --changes-only' can read it");
}

static int open_source(const struct eb_ctx *ctx, struct content *content, struct eb_store *store,
		       struct eb_error *err)
{
	struct eb_generation generation = { 0 };

	if (!came_from(content, store))
		return eb_error_set(
			err, EB_E_CONFLICT,
			"the draft holds only changes to a file of namespace %s; connect to "
			"that namespace, or use 'etcdblob recover get --changes-only'",
			content->input.about.namespace_name);

	int64_t revision = 0;
	int r = decode_source(content, &generation.root, err);

	if (r == 0)
		r = eb_revision_now(ctx, store->ns, &revision, err);
	if (r < 0)
		return r;
	/* The root finds the bytes under whatever name retains them now. */
	r = eb_reader_open_generation(ctx, store->io, &(struct eb_name){ 0 }, &generation, revision,
				      &content->source, err);
	return base_error(r, err);
}

static int content_open(const struct eb_ctx *ctx, struct content *content, const char *id,
			const struct eb_rescue_access *access, struct eb_error *err)
{
	int r = eb_rescue_input_open(id, &content->input, err);

	if (r == 0)
		r = unlock(content, access, err);
	if (r < 0 || content->input.about.whole || access->changes_only)
		return r;
	return open_source(ctx, content, access->store, err);
}

static int send_gap(const struct eb_ctx *ctx, const struct content *content, uint64_t start,
		    uint64_t end, eb_sink *sink, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf piece = { 0 };
	uint64_t kept = content->source ? content->input.header->kept : 0;

	for (uint64_t at = start; at < end; at += piece.size) {
		size_t size = (size_t)EB_MIN((at < kept ? EB_MIN(end, kept) : end) - at, GAP_PIECE);

		piece.size = 0;
		memset(eb_buf_reserve(&piece, size), 0, size);
		piece.size = size;

		ssize_t got =
			at < kept ? eb_reader_read(ctx, content->source, piece.data, size, at, err)
				  : 0;
		int r = got < 0 ? base_error((int)got, err)
				: sink(eb_buf_span(&piece), context, err);

		if (r != 0)
			return r;
	}
	return 0;
}

static int content_send(const struct eb_ctx *ctx, struct content *content, eb_sink *sink,
			void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf block = { 0 };

	for (;;) {
		uint64_t done = content->input.file.position;
		uint64_t offset = 0;
		int r = eb_rescue_read_block(&content->input.file, &offset, &block, err);

		if (r == 0)
			r = send_gap(ctx, content, done, offset, sink, context, err);
		if (r != 0 || block.size == 0)
			return r;
		r = sink(eb_buf_span(&block), context, err);
		if (r != 0)
			return r;
	}
}

int eb_rescue_get(const struct eb_ctx *ctx, const char *id, const struct eb_rescue_access *access,
		  eb_sink *sink, void *context, struct eb_error *err)
{
	EB_CLEANUP(content_clear) struct content content = { 0 };
	int r = content_open(ctx, &content, id, access, err);

	return r < 0 ? r : content_send(ctx, &content, sink, context, err);
}

/* A draft with no base replaces whatever was there when it was written, as its save would have. */
static int expect_nothing_newer(const struct eb_ctx *ctx, struct eb_store *store,
				const Etcdblob__RescueHeader *header, bool own_path,
				struct eb_save *save, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	const struct eb_generation *current = &entry.generation;
	int r = eb_lookup(ctx, store->meta, &save->name, &entry, err);

	save->expect = EB_EXPECT_ID;
	save->expected = current->id;
	if (r < 0)
		return r == -ENOENT ? 0 : r;
	if (!S_ISREG(entry.mode) || current->id == header->base_id)
		return 0;
	if (!own_path)
		return eb_error_set(err, EB_E_CONFLICT, "it exists; add --force to replace it");
	if (header->base_id == 0 && !header->only_new && current->time_ns <= header->time)
		return 0;
	return eb_error_set(
		err, EB_E_CONFLICT,
		"%s saved generation %" PRIu64 " at %s, which the draft does not build on; "
		"compare with 'etcdblob recover get', then add --force or give another path",
		current->author, current->number, eb_text_time(current->time_ns).text);
}

static int save_content(const struct eb_ctx *ctx, struct eb_store *store, struct content *content,
			const char *path, bool force, struct eb_entry *entry, struct eb_error *err)
{
	const Etcdblob__RescueHeader *header = content->input.header;
	struct eb_entry model = eb_entry_new(S_IFREG);
	struct eb_save save = { .model = &model };
	int r = eb_resolve(ctx, store->meta, path, EB_RESOLVE_MAKE_PARENTS | EB_RESOLVE_FOLLOW,
			   &save.name, err);

	if (header->mode != 0)
		model.mode = S_IFREG | (header->mode & 07777);
	if (r == 0 && !force)
		r = expect_nothing_newer(ctx, store, header,
					 strcmp(path, content->input.about.path) == 0, &save, err);
	if (r == 0)
		r = eb_save_check(ctx, store->meta, &save, err);
	if (r < 0)
		return r;

	EB_AUTO(eb_writer_free)
	struct eb_writer *writer = eb_writer_new(store->io, &save.name, NULL);

	r = content_send(ctx, content, eb_writer_sink, &(struct eb_writer_feed){ ctx, writer },
			 err);
	return r < 0 ? r : eb_writer_commit(ctx, writer, &save, entry, NULL, err);
}

int eb_rescue_publish(const struct eb_ctx *ctx, struct eb_store *store, const char *id,
		      const char *path, bool force, struct eb_entry *entry, struct eb_error *err)
{
	EB_CLEANUP(content_clear) struct content content = { 0 };
	struct eb_rescue_access access = { .key_file = store->ns->config.key_file, .store = store };
	int r = content_open(ctx, &content, id, &access, err);

	if (r < 0)
		return r;
	if (!force && !came_from(&content, store))
		return eb_error_set(
			err, EB_E_CONFLICT,
			"the draft came from namespace %s, and this is another, or a namesake; "
			"connect to that one, or add --force",
			content.input.about.namespace_name);
	if (!path)
		path = content.input.about.path;
	r = save_content(ctx, store, &content, path, force, entry, err);
	if (r < 0)
		return eb_error_wrap(err, r, "%s", path);
	eb_rescue_drop(id, NULL);
	return 0;
}
