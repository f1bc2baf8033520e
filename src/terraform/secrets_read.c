#include <errno.h>
#include <openssl/evp.h>
#include <string.h>

#include "base/text.h"
#include "terraform/secrets.h"

#define ZLIB_CONST
#include <zlib.h>

#define PART_MARK "-part-"
#define OUTPUT_BLOCK (256 * EB_KIB)
#define BASE64_LIMIT (64 * EB_MIB) /* Kubernetes allows a Secret 1 MiB */

enum {
	GZIP_WINDOW = 16 + MAX_WBITS,
	MAX_SECRET_NAME = 253,
	MAX_PART_DIGITS = 9,
};

bool eb_secret_name_valid(const char *name)
{
	size_t length = strlen(name);

	return length > 0 && length <= MAX_SECRET_NAME &&
	       strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.") == length &&
	       !strchr("-.", name[0]) && !strchr("-.", name[length - 1]);
}

char *eb_secret_part_name(const char *first, size_t number)
{
	return number ? eb_format("%s-part-%zu", first, number) : eb_strdup(first);
}

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/* Returns the name of the state's first Secret. The labels decide where they can, because a
 * suffix may itself end in "-part-1". */
static char *split_name(const char *name, const json_t *labels, uint64_t *number)
{
	const char *workspace = text_at(labels, EB_SECRET_WORKSPACE_LABEL);
	const char *suffix = text_at(labels, EB_SECRET_SUFFIX_LABEL);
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

static struct eb_secret_state *state_of(struct eb_secrets *secrets, const char *k8s_namespace,
					const char *name)
{
	/* From the end, since kubectl lists a state's parts together. */
	for (size_t i = secrets->count; i-- > 0;)
		if (strcmp(secrets->states[i].name, name) == 0 &&
		    strcmp(secrets->states[i].k8s_namespace, k8s_namespace) == 0)
			return &secrets->states[i];
	EB_PUSH(secrets->states, secrets->count,
		(struct eb_secret_state){ .name = eb_strdup(name),
					  .k8s_namespace = k8s_namespace });
	return &secrets->states[secrets->count - 1];
}

static int add_item(struct eb_secrets *secrets, const json_t *item, struct eb_error *err)
{
	const json_t *metadata = json_object_get(item, "metadata");
	const json_t *labels = json_object_get(metadata, "labels");
	const char *kind = text_at(item, "kind");
	const char *k8s_namespace = text_at(metadata, "namespace");
	struct eb_secret_part part = {
		.name = text_at(metadata, "name"),
		.base64 = text_at(json_object_get(item, "data"), EB_SECRET_DATA_KEY),
	};

	if ((kind && strcmp(kind, "Secret") != 0) || !(part.base64 || text_at(labels, "tfstate")))
		return 0;
	if (!part.name || !eb_secret_name_valid(part.name) ||
	    (k8s_namespace && k8s_namespace[0] && !eb_secret_name_valid(k8s_namespace)))
		return eb_error_set(
			err, -EINVAL,
			"the Secret \"%s\" has a name or namespace that Kubernetes would "
			"refuse; use kubectl's output as it is",
			part.name ? part.name : "");

	EB_AUTO_FREE char *first = split_name(part.name, labels, &part.number);
	struct eb_secret_state *state =
		state_of(secrets, k8s_namespace ? k8s_namespace : "", first);

	EB_PUSH(state->parts, state->part_count, part);
	return 0;
}

static int by_number(const void *a, const void *b)
{
	uint64_t first = ((const struct eb_secret_part *)a)->number;
	uint64_t second = ((const struct eb_secret_part *)b)->number;

	return (first > second) - (first < second);
}

int eb_secrets_parse(struct eb_buf *text, struct eb_secrets *secrets, struct eb_error *err)
{
	static const char remedy[] = "give the output of 'kubectl get secrets -o json'";
	json_error_t problem;

	if (eb_text_normalize(text, err) < 0)
		return -EINVAL;
	/* jansson's own message would quote the input, which holds secrets. */
	secrets->json = json_loads(eb_buf_text(text), 0, &problem);
	if (!secrets->json)
		return eb_error_set(err, -EINVAL, "it %s at line %d, column %d; %s",
				    json_error_code(&problem) == json_error_premature_end_of_input
					    ? "ends too soon"
					    : "is not JSON",
				    problem.line, problem.column, remedy);

	const json_t *items = json_is_array(secrets->json)
				      ? secrets->json
				      : json_object_get(secrets->json, "items");

	if (!items && !json_object_get(secrets->json, "metadata"))
		return eb_error_set(err, -EINVAL, "it is neither a Secret nor a list; %s", remedy);

	int r = items ? 0 : add_item(secrets, secrets->json, err);

	for (size_t i = 0; i < json_array_size(items) && r == 0; i++)
		r = add_item(secrets, json_array_get(items, i), err);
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
	json_decref(secrets->json);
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
		if (!part->base64 || !part->base64[0])
			return eb_error_set(err, EB_E_CORRUPT, "the Secret %s is empty",
					    part->name);
	}
	return 0;
}

EB_DEFINE_AUTO(EVP_ENCODE_CTX, EVP_ENCODE_CTX_free)

static int decode(const struct eb_secret_part *part, struct eb_buf *out, struct eb_error *err)
{
	EB_AUTO(EVP_ENCODE_CTX_free) EVP_ENCODE_CTX *base64 = eb_must(EVP_ENCODE_CTX_new());
	size_t length = strlen(part->base64);
	int size = 0;
	int rest = 0;

	EVP_DecodeInit(base64);
	if (length > BASE64_LIMIT ||
	    EVP_DecodeUpdate(base64, eb_buf_reserve(out, length + 1), &size,
			     (const uint8_t *)part->base64, (int)length) < 0 ||
	    EVP_DecodeFinal(base64, out->data + size, &rest) < 0 || size + rest == 0)
		return eb_error_set(err, EB_E_CORRUPT, "the data of the Secret %s is not base64",
				    part->name);
	out->size = (size_t)size + (size_t)rest;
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

int eb_secrets_unpack(const struct eb_secret_state *state, eb_sink *sink, void *context,
		      struct eb_error *err)
{
	EB_CLEANUP(unpacking_clear)
	struct unpacking unpacking = { .sink = sink, .context = context };
	int r = check_parts(state, err);

	unpacking.block = eb_resize(NULL, OUTPUT_BLOCK, 1);
	if (inflateInit2(&unpacking.zlib, GZIP_WINDOW) != Z_OK)
		return eb_error_set(err, -ENOMEM, "zlib cannot start");
	for (size_t i = 0; i < state->part_count && r == 0; i++) {
		EB_CLEANUP(eb_buf_clear) struct eb_buf bytes = { 0 };

		r = decode(&state->parts[i], &bytes, err);
		if (r == 0)
			r = inflate_part(&unpacking, state->parts[i].name, eb_buf_span(&bytes),
					 err);
	}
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
