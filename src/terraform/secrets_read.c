#include <errno.h>
#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "terraform/secrets.h"

#define ZLIB_CONST
#include <zlib.h>

#define PART_MARK "-part-"
#define OUTPUT_BLOCK (256 * EB_KIB)

/* Real states shrink 5 to 20 times, and a gzip bomb 1,000 times. */
#define EXPANSION_MAX 200
#define ANY_EXPANSION_UP_TO (256 * EB_MIB)

enum {
	GZIP_WINDOW = 16 + MAX_WBITS,
	MAX_PART_DIGITS = 9,
};

char *eb_secret_part_name(const char *first, size_t number)
{
	return number ? eb_format("%s-part-%zu", first, number) : eb_strdup(first);
}

/* Returns the name of the state's first Secret. The labels decide where they can, because a
 * suffix may itself end in "-part-1". */
static char *split_name(const struct eb_kube_object *secret, uint64_t *number)
{
	const char *name = secret->name;
	const char *workspace = eb_kube_label(secret, EB_SECRET_WORKSPACE_LABEL);
	const char *suffix = eb_kube_label(secret, EB_SECRET_SUFFIX_LABEL);
	EB_AUTO_FREE char *labelled =
		workspace && suffix ? eb_format("tfstate-%s-%s", workspace, suffix) : NULL;
	const char *last = strrchr(name, '-');
	size_t digits = last ? (size_t)(last + 1 - name) : 0;
	size_t mark = digits - strlen(PART_MARK);

	*number = 0;
	if ((labelled && strcmp(labelled, name) == 0) || digits <= strlen(PART_MARK) ||
	    strncmp(name + mark, PART_MARK, strlen(PART_MARK)) != 0 || name[digits] == '0' ||
	    strlen(name + digits) > MAX_PART_DIGITS ||
	    eb_parse_u64(name + digits, number, NULL) < 0)
		return eb_strdup(name);
	return eb_format("%.*s", (int)mark, name);
}

bool eb_secret_is_state_part(const struct eb_kube_object *object)
{
	return object->kind == EB_KUBE_SECRET &&
	       (eb_kube_has_key(object, EB_SECRET_DATA_KEY) || eb_kube_label(object, "tfstate"));
}

/* `known` leads from a namespace and a name to the state. */
static int add_part(struct eb_secrets *secrets, struct eb_map *known,
		    const struct eb_kube_object *secret, struct eb_error *err)
{
	struct eb_secret_part part = { .name = secret->name, .secret = secret };
	int r = eb_kube_check_name(secret, err);

	if (r < 0)
		return r;

	EB_AUTO_FREE char *first = split_name(secret, &part.number);
	EB_AUTO_FREE char *key = eb_format("%s/%s", secret->k8s_namespace, first);
	struct eb_secret_state *state = eb_map_get(known, eb_span_text(key));

	if (!state) {
		state = &secrets->states[secrets->count++];
		*state = (struct eb_secret_state){ .name = EB_TAKE(first),
						   .k8s_namespace = secret->k8s_namespace };
		eb_map_put(known, eb_span_text(key), state);
	}
	EB_PUSH(state->parts, state->part_count, part);
	return 0;
}

static int by_number(const void *a, const void *b)
{
	uint64_t first = ((const struct eb_secret_part *)a)->number;
	uint64_t second = ((const struct eb_secret_part *)b)->number;

	return (first > second) - (first < second);
}

int eb_secrets_find(const struct eb_kube_objects *objects, struct eb_secrets *secrets,
		    struct eb_error *err)
{
	EB_CLEANUP(eb_map_clear) struct eb_map known = { 0 };
	int r = 0;

	secrets->states = eb_alloc(objects->count + 1, sizeof(*secrets->states));
	for (size_t i = 0; i < objects->count && r == 0; i++)
		if (eb_secret_is_state_part(&objects->items[i]))
			r = add_part(secrets, &known, &objects->items[i], err);
	for (size_t i = 0; i < secrets->count; i++)
		qsort(secrets->states[i].parts, secrets->states[i].part_count,
		      sizeof(struct eb_secret_part), by_number);
	return r;
}

void eb_secrets_clear(struct eb_secrets *secrets)
{
	for (size_t i = 0; i < secrets->count; i++) {
		free(secrets->states[i].name);
		free(secrets->states[i].parts);
	}
	free(secrets->states);
	*secrets = (struct eb_secrets){ 0 };
}

static int check_parts(const struct eb_secret_state *state, struct eb_error *err)
{
	for (size_t i = 0; i < state->part_count; i++) {
		const struct eb_secret_part *part = &state->parts[i];
		EB_AUTO_FREE char *due = eb_secret_part_name(state->name, i);

		if (part->number < i)
			return eb_error_set(err, EB_E_CORRUPT, "the Secret %s is listed twice",
					    part->name);
		if (part->number > i)
			return eb_error_set(err, EB_E_CORRUPT,
					    "the Secret %s is missing, though %s is there", due,
					    part->name);
	}
	return 0;
}

struct unpacking {
	z_stream zlib;
	bool ended;
	uint64_t size;
	uint8_t *block;
	eb_sink *sink;
	void *context;
};

static void unpacking_clear(struct unpacking *unpacking)
{
	inflateEnd(&unpacking->zlib);
	free(unpacking->block);
}

static int inflate_part(struct unpacking *unpacking, const char *name, struct eb_span bytes,
			struct eb_error *err)
{
	z_stream *zlib = &unpacking->zlib;

	zlib->next_in = bytes.data;
	zlib->avail_in = (uInt)bytes.size;
	for (bool more = !unpacking->ended; more;) {
		zlib->next_out = unpacking->block;
		zlib->avail_out = OUTPUT_BLOCK;

		int status = inflate(zlib, Z_NO_FLUSH);
		struct eb_span out = eb_span_of(unpacking->block, OUTPUT_BLOCK - zlib->avail_out);

		if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
			return eb_error_set(
				err, EB_E_CORRUPT,
				"the gzip stream is damaged in the Secret %s or an "
				"earlier part (%s%s)",
				name, zlib->msg ? zlib->msg : zError(status),
				zlib->msg && strstr(zlib->msg, "data check") ? ": bad CRC" : "");
		unpacking->size += out.size;
		if (unpacking->size > EB_FILE_MAX)
			return eb_error_set(err, -EFBIG, "the state in %s is over the limit of %s",
					    name, eb_text_size(EB_FILE_MAX).text);
		if (unpacking->size > EB_MAX(ANY_EXPANSION_UP_TO, EXPANSION_MAX * zlib->total_in))
			return eb_error_set(
				err, -EFBIG,
				"the Secret %s unpacks to over %s and over %d times its "
				"size, which no state does; check where it came from",
				name, eb_text_size(ANY_EXPANSION_UP_TO).text, EXPANSION_MAX);

		int r = unpacking->sink ? unpacking->sink(out, unpacking->context, err) : 0;

		if (r != 0)
			return r;
		unpacking->ended = status == Z_STREAM_END;
		more = !unpacking->ended && zlib->avail_out == 0;
	}
	if (zlib->avail_in > 0)
		return eb_error_set(
			err, EB_E_CORRUPT,
			"the Secret %s has %u trailing bytes after the gzip stream's end", name,
			zlib->avail_in);
	return 0;
}

static int unpack_part(struct unpacking *unpacking, const struct eb_secret_part *part,
		       struct eb_error *err)
{
	EB_CLEANUP(eb_pairs_clear) struct eb_pairs data = { 0 };
	int r = eb_kube_data(part->secret, &data, err);
	const struct eb_pair *bytes = eb_pairs_find(&data, EB_SECRET_DATA_KEY);

	if (r < 0)
		return r;
	if (!bytes || bytes->size == 0)
		return eb_error_set(err, EB_E_CORRUPT, "the Secret %s is empty", part->name);
	return inflate_part(unpacking, part->name, eb_span_of(bytes->value, bytes->size), err);
}

int eb_secrets_unpack(const struct eb_secret_state *state, eb_sink *sink, void *context,
		      struct eb_error *err)
{
	EB_CLEANUP(unpacking_clear)
	struct unpacking unpacking = { .sink = sink, .context = context };
	int r = check_parts(state, err);

	unpacking.block = eb_resize(NULL, OUTPUT_BLOCK, 1);
	if (inflateInit2(&unpacking.zlib, GZIP_WINDOW) != Z_OK)
		return eb_error_set(err, -ENOMEM, "zlib cannot start");
	for (size_t i = 0; i < state->part_count && r == 0; i++)
		r = unpack_part(&unpacking, &state->parts[i], err);
	if (r != 0)
		return r;

	EB_AUTO_FREE char *next = eb_secret_part_name(state->name, state->part_count);

	if (!unpacking.ended)
		return eb_error_set(
			err, EB_E_CORRUPT,
			"the gzip stream has not ended by the Secret %s: %s is missing, "
			"or the parts are from different saves",
			state->parts[state->part_count - 1].name, next);
	if (unpacking.size == 0)
		return eb_error_set(err, EB_E_CORRUPT, "the Secret %s holds an empty state",
				    state->name);
	return 0;
}
