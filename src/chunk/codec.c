/* A zstd frame states its size and has no checksum, because the id is one. A gzip member has no
 * name and no time. Decoding goes by a value's magic number, not by the namespace's codec, so
 * chunks stay readable whatever that is set to later. The context of a sealed chunk is the 32
 * bytes of its id.
 *
 * A sealed chunk is padded to the least size that fits in a series which starts at
 * EB_CHUNK_STORED_MAX and falls by a 22nd, rounded down, at each step. That adds less than 5%.
 */
#include "chunk/codec.h"

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "chunk/crypto.h"
#include "chunk/workspace.h"

enum {
	GZIP_LEVEL = 6,
	GZIP_WINDOW = 16 + MAX_WBITS, /* the 16 asks zlib for gzip's header and trailer */
	GZIP_MEMORY_LEVEL = 8,
	GZIP_SHORTEST = 18,
	PADDING_SHARE = 22,
};

_Static_assert(ZSTD_COMPRESSBOUND(EB_CHUNK_MAX) + EB_SEAL_OVERHEAD < EB_CHUNK_STORED_MAX,
	       "every chunk fits its stored limit");

static const char *const codec_names[] = { [EB_CODEC_ZSTD] = "zstd", [EB_CODEC_GZIP] = "gzip" };

const char *eb_codec_name(enum eb_codec codec)
{
	return (size_t)codec < EB_COUNT(codec_names) ? codec_names[codec] : "unknown";
}

int eb_codec_parse(const char *text, enum eb_codec *codec, struct eb_error *err)
{
	EB_AUTO_FREE char *word = eb_trim(eb_strdup(text));

	for (size_t i = 0; i < EB_COUNT(codec_names); i++) {
		if (strcasecmp(word, codec_names[i]) == 0) {
			*codec = (enum eb_codec)i;
			return 0;
		}
	}
	return eb_error_set(err, -EINVAL, "'%s' is not a codec; use zstd or gzip", text);
}

/* zstd skips ever faster through bytes that do not match, and stores such a block as it is. */
static size_t compress_zstd(enum eb_effort effort, struct eb_span plain, uint8_t *out, size_t room)
{
	/* On states these give 1.2, 1.1 and 1.04 times the size of a whole file at level 3. */
	static const int levels[] = {
		[EB_EFFORT_FASTEST] = 1, [EB_EFFORT_SMALLER] = 3, [EB_EFFORT_SMALLEST] = 6
	};
	size_t size = ZSTD_compressCCtx(eb_zstd_compressor(), out, room, plain.data, plain.size,
					levels[effort]);

	eb_require(!ZSTD_isError(size), "compress with zstd");
	return size;
}

static z_stream *deflater(int level, uint8_t *out, size_t room)
{
	struct eb_workspace *workspace = eb_workspace();

	if (!workspace->deflater) {
		workspace->deflater = EB_NEW(z_stream);
		eb_require(deflateInit2(workspace->deflater, level, Z_DEFLATED, GZIP_WINDOW,
					GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK,
			   "set up zlib");
	}

	z_stream *stream = workspace->deflater;

	deflateReset(stream);
	stream->next_out = out;
	stream->avail_out = (uInt)room;
	eb_require(deflateParams(stream, level, Z_DEFAULT_STRATEGY) == Z_OK, "set zlib's level");
	return stream;
}

static size_t compress_gzip(struct eb_span plain, uint8_t *out, size_t room)
{
	/* zlib is at its slowest on bytes that will not shrink; zstd finds that out at once. */
	bool shrinks = compress_zstd(EB_EFFORT_FASTEST, plain, out, room) < plain.size;
	z_stream *stream = deflater(shrinks ? GZIP_LEVEL : Z_NO_COMPRESSION, out, room);

	stream->next_in = plain.data;
	stream->avail_in = (uInt)plain.size;
	eb_require(deflate(stream, Z_FINISH) == Z_STREAM_END, "compress with zlib");
	return room - stream->avail_out;
}

static size_t padded_size(size_t body_size)
{
	size_t size = EB_CHUNK_STORED_MAX;

	while (size - size / PADDING_SHARE > body_size + EB_SEAL_OVERHEAD)
		size -= size / PADDING_SHARE;
	return size;
}

void eb_chunk_encode(const struct eb_coding *coding, enum eb_chunk_kind kind,
		     const struct eb_id *id, struct eb_span plain, struct eb_buf *stored)
{
	assert(plain.size <= EB_CHUNK_MAX);

	size_t room = ZSTD_compressBound(plain.size); /* which is more than zlib's bound */
	uint8_t *start = eb_buf_reset(stored, coding->cipher ? padded_size(room) : room);
	uint8_t *body = coding->cipher ? start + EB_SEAL_HEADER : start;

	if (kind == EB_CHUNK_PATCH) {
		stored->size = plain.size;
		if (plain.size > 0)
			memcpy(body, plain.data, plain.size);
	} else if (coding->codec == EB_CODEC_GZIP) {
		stored->size = compress_gzip(plain, body, room);
	} else {
		stored->size = compress_zstd(coding->effort, plain, body, room);
	}
	if (coding->cipher) {
		size_t size = padded_size(stored->size);

		eb_seal_padded(coding->cipher, eb_id_span(id), start, stored->size, size);
		stored->size = size;
	}
}

/* Any data key will do, even a revoked one: its holder cannot give other bytes the same id. */
static int unseal(const struct eb_cipher *cipher, const struct eb_id *id, struct eb_span *value,
		  struct eb_error *err)
{
	struct eb_buf *unsealed = &eb_workspace()->unsealed;
	int r = eb_unseal_written(cipher, EB_ANY_DATA_KEY, eb_id_span(id), *value, unsealed, err);

	*value = eb_buf_span(unsealed);
	return r;
}

int eb_chunk_reseal(const struct eb_cipher *cipher, const struct eb_id *id, struct eb_span stored,
		    struct eb_buf *out, struct eb_error *err)
{
	int r = unseal(cipher, id, &stored, err);

	if (r < 0)
		return r;
	if (stored.size + EB_SEAL_OVERHEAD >= EB_CHUNK_STORED_MAX)
		return eb_error_set(err, EB_E_CORRUPT, "longer than any chunk");

	size_t size = padded_size(stored.size);
	uint8_t *start = eb_buf_reset(out, size);

	if (stored.size > 0)
		memcpy(start + EB_SEAL_HEADER, stored.data, stored.size);
	eb_seal_padded(cipher, eb_id_span(id), start, stored.size, size);
	out->size = size;
	return 0;
}

static z_stream *inflater(void)
{
	struct eb_workspace *workspace = eb_workspace();

	if (!workspace->inflater) {
		workspace->inflater = EB_NEW(z_stream);
		eb_require(inflateInit2(workspace->inflater, GZIP_WINDOW) == Z_OK, "set up zlib");
	}
	inflateReset(workspace->inflater);
	return workspace->inflater;
}

static int decode_gzip(struct eb_span member, struct eb_buf *plain, struct eb_error *err)
{
	uint32_t size = 0;

	if (member.size < GZIP_SHORTEST || member.data[0] != 0x1f || member.data[1] != 0x8b)
		return eb_error_set(err, EB_E_CORRUPT, "neither a zstd frame nor a gzip member");
	memcpy(&size, member.data + member.size - sizeof(size), sizeof(size));
	size = le32toh(size);
	if (size > EB_CHUNK_MAX)
		return eb_error_set(err, EB_E_CORRUPT,
				    "the gzip member does not state a chunk's size");

	z_stream *stream = inflater();

	stream->next_in = member.data;
	stream->avail_in = (uInt)member.size;
	stream->next_out = eb_buf_reset(plain, size);
	stream->avail_out = size;
	if (inflate(stream, Z_FINISH) != Z_STREAM_END || stream->avail_in > 0)
		return eb_error_set(err, EB_E_CORRUPT, "damaged gzip member: %s",
				    stream->msg ? stream->msg : "wrong length");
	plain->size = size;
	return 0;
}

static int decode(const struct eb_coding *coding, enum eb_chunk_kind kind, const struct eb_id *id,
		  struct eb_span value, struct eb_buf *plain, struct eb_error *err)
{
	if (value.size > EB_CHUNK_STORED_MAX)
		return eb_error_set(err, EB_E_CORRUPT, "longer than any chunk");
	if (coding->cipher) {
		int r = unseal(coding->cipher, id, &value, err);

		if (r < 0)
			return r;
	}
	if (kind != EB_CHUNK_PATCH)
		return eb_is_zstd(value) ? eb_zstd_decode(eb_zstd_decompressor(), value, plain, err)
					 : decode_gzip(value, plain, err);
	if (value.size > EB_CHUNK_MAX)
		return eb_error_set(err, EB_E_CORRUPT, "longer than any patch");
	eb_buf_reset(plain, value.size);
	eb_buf_append(plain, value.data, value.size);
	return 0;
}

int eb_chunk_decode(const struct eb_coding *coding, enum eb_chunk_kind kind, const struct eb_id *id,
		    struct eb_span stored, struct eb_buf *plain, struct eb_error *err)
{
	int r = decode(coding, kind, id, stored, plain, err);

	if (r == 0) {
		if (eb_id_matches(coding->cipher, kind, eb_buf_span(plain), id))
			return 0;
		r = eb_error_set(err, EB_E_CORRUPT, "its bytes do not match its id");
	}
	plain->size = 0;
	return eb_error_wrap(err, r, "chunk %s", eb_id_text(id).text);
}
