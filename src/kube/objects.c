#include "kube/objects.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/evp.h>
#include <string.h>

#include "base/suggest.h"
#include "base/text.h"

#define NAME_MAX_LENGTH 253
#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define ALPHANUMERIC LOWER_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Where each kind keeps its keys. The first that has a key wins. */
static const struct field {
	const char *name;
	bool base64;
} fields[][2] = {
	[EB_KUBE_SECRET] = { { "stringData", false }, { "data", true } },
	[EB_KUBE_CONFIG_MAP] = { { "data", false }, { "binaryData", true } },
};

const char *eb_kube_kind_name(enum eb_kube_kind kind)
{
	return kind == EB_KUBE_SECRET ? "Secret" : "ConfigMap";
}

static bool is_made_of(const char *text, const char *letters)
{
	size_t length = strlen(text);

	return length > 0 && length <= NAME_MAX_LENGTH && strspn(text, letters) == length;
}

bool eb_kube_name_valid(const char *name)
{
	return is_made_of(name, LOWER_AND_DIGITS "-.") && !strchr("-.", name[0]) &&
	       !strchr("-.", name[strlen(name) - 1]);
}

bool eb_kube_key_valid(const char *key)
{
	return is_made_of(key, ALPHANUMERIC "-._") && strcmp(key, ".") != 0 &&
	       !eb_starts_with(key, "..");
}

int eb_kube_check_name(const struct eb_kube_object *object, struct eb_error *err)
{
	if (eb_kube_name_valid(object->name) &&
	    (!object->k8s_namespace[0] || eb_kube_name_valid(object->k8s_namespace)))
		return 0;
	return eb_error_set(err, -EINVAL,
			    "the %s \"%.*s\" has a name or namespace that Kubernetes would refuse; "
			    "use lower-case letters, digits, dashes and dots",
			    eb_kube_kind_name(object->kind), NAME_MAX_LENGTH, object->name);
}

static const char *text_at(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "";
}

/* Another kind is passed over, so a slip in one of ours would lose the object unseen. `kind` is in
 * lower case. */
static int check_other_kind(const char *kind, const char *written, struct eb_error *err)
{
	struct eb_suggestion suggestion = { .typed = kind };

	eb_suggest(&suggestion, "secret");
	eb_suggest(&suggestion, "configmap");
	if (is_made_of(kind, ALPHANUMERIC) && (!suggestion.best || suggestion.distance > 2))
		return 0;
	return eb_error_set(err, -EINVAL, "\"%.60s\" is no kind; write Secret or ConfigMap",
			    written);
}

/* The items of the API's own lists have no kind, so the list's name gives it. */
static int add_object(struct eb_kube_objects *objects, const json_t *json, const char *list_kind,
		      struct eb_error *err)
{
	const json_t *metadata = json_object_get(json, "metadata");
	EB_AUTO_FREE char *kind = eb_trim(eb_strdup(text_at(json, "kind")));

	for (char *at = kind; *at; at++)
		*at = (char)tolower((unsigned char)*at);

	bool is_secret =
		kind[0] ? strcmp(kind, "secret") == 0 : strcmp(list_kind, "ConfigMapList") != 0;

	/* An operator's own kind may have the same name, in a group of its own. */
	if (!json_is_object(json) || strchr(text_at(json, "apiVersion"), '/'))
		return 0;
	if (kind[0] && !is_secret && strcmp(kind, "configmap") != 0)
		return check_other_kind(kind, text_at(json, "kind"), err);
	EB_PUSH(objects->items, objects->count,
		(struct eb_kube_object){ is_secret ? EB_KUBE_SECRET : EB_KUBE_CONFIG_MAP,
					 text_at(metadata, "name"), text_at(metadata, "namespace"),
					 is_secret ? text_at(json, "type") : "", json });
	return 0;
}

static int add_document(struct eb_kube_objects *objects, const json_t *document,
			struct eb_error *err)
{
	const json_t *items =
		json_is_array(document) ? document : json_object_get(document, "items");

	if (!items && !json_object_get(document, "metadata") && !json_object_get(document, "kind"))
		return eb_error_set(err, -EINVAL,
				    "it is neither a Kubernetes object nor a list of them");

	int r = items ? 0 : add_object(objects, document, "", err);

	for (size_t i = 0; r == 0 && i < json_array_size(items); i++)
		r = add_object(objects, json_array_get(items, i), text_at(document, "kind"), err);
	return r;
}

int eb_kube_parse(struct eb_buf *text, struct eb_kube_objects *objects, struct eb_error *err)
{
	objects->documents = eb_must(json_array());

	int r = eb_kube_parse_documents(text, objects->documents, err);
	bool is_empty = true;

	for (size_t i = 0; r == 0 && i < json_array_size(objects->documents); i++) {
		const json_t *document = json_array_get(objects->documents, i);

		if (json_is_null(document))
			continue;
		is_empty = false;
		r = add_document(objects, document, err);
	}
	return r == 0 && is_empty ? eb_error_set(err, -EINVAL, "it is empty") : r;
}

void eb_kube_objects_clear(struct eb_kube_objects *objects)
{
	json_decref(objects->documents);
	free(objects->items);
	*objects = (struct eb_kube_objects){ 0 };
}

const char *eb_kube_label(const struct eb_kube_object *object, const char *name)
{
	const json_t *metadata = json_object_get(object->json, "metadata");

	return json_string_value(json_object_get(json_object_get(metadata, "labels"), name));
}

static const json_t *value_in(const struct eb_kube_object *object, size_t field, const char *key)
{
	return json_object_get(json_object_get(object->json, fields[object->kind][field].name),
			       key);
}

bool eb_kube_has_key(const struct eb_kube_object *object, const char *key)
{
	return value_in(object, 0, key) || value_in(object, 1, key);
}

EB_DEFINE_AUTO(EVP_ENCODE_CTX, EVP_ENCODE_CTX_free)

/* OpenSSL would take a dash for the end, and drop what follows. */
static bool decode_base64(struct eb_span text, struct eb_buf *out)
{
	EB_AUTO(EVP_ENCODE_CTX_free) EVP_ENCODE_CTX *base64 = eb_must(EVP_ENCODE_CTX_new());
	int size = 0;
	int rest = 0;

	EVP_DecodeInit(base64);
	if (strspn((const char *)text.data, ALPHANUMERIC "+/= \t\r\n") != text.size ||
	    EVP_DecodeUpdate(base64, eb_buf_reserve(out, text.size + 1), &size, text.data,
			     (int)text.size) < 0 ||
	    EVP_DecodeFinal(base64, out->data + size, &rest) < 0)
		return false;
	out->size = (size_t)size + (size_t)rest;
	return true;
}

/* JSON's true, false and whole numbers count as their text, as YAML's do. */
static int decode_value(const json_t *value, bool base64, struct eb_buf *out, struct eb_error *err)
{
	struct eb_span text = eb_span_of(json_string_value(value), json_string_length(value));

	if (json_is_null(value))
		return 0;
	if (json_is_string(value) && !base64)
		eb_buf_append(out, text.data, text.size);
	else if (json_is_boolean(value) && !base64)
		eb_buf_printf(out, "%s", json_is_true(value) ? "true" : "false");
	else if (json_is_integer(value) && !base64)
		eb_buf_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	else if (!json_is_string(value))
		return eb_error_set(err, -EINVAL, "its value is not text; put it in quotes");
	else if (!decode_base64(text, out))
		return eb_error_set(err, EB_E_CORRUPT, "its value is not base64");
	return 0;
}

static int add_key(const struct eb_kube_object *object, size_t field, const char *key,
		   struct eb_pairs *data, size_t *total, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf bytes = { 0 };
	bool is_hidden = field > 0 && value_in(object, 0, key);

	if (!eb_kube_key_valid(key))
		return eb_error_set(err, -EINVAL,
				    "Kubernetes takes only letters, digits, '-', '_' and '.' in a "
				    "key, and no '..' at its start");
	if (is_hidden && object->kind == EB_KUBE_SECRET)
		return 0;
	if (is_hidden)
		return eb_error_set(err, -EINVAL, "it is in both data and binaryData; keep one");

	int r = decode_value(value_in(object, field, key), fields[object->kind][field].base64,
			     &bytes, err);

	if (r < 0)
		return r;
	*total += strlen(key) + bytes.size;
	if (*total > EB_KUBE_DATA_MAX)
		return eb_error_set(err, -EFBIG,
				    "the data are over the limit of %s, and Kubernetes holds 1 MiB",
				    eb_text_size(EB_KUBE_DATA_MAX).text);
	EB_PUSH(data->items, data->count,
		(struct eb_pair){ eb_strdup(key), eb_memdup(eb_buf_text(&bytes), bytes.size + 1),
				  bytes.size });
	return 0;
}

int eb_kube_data(const struct eb_kube_object *object, struct eb_pairs *data, struct eb_error *err)
{
	const char *kind = eb_kube_kind_name(object->kind);
	size_t total = 0;

	for (size_t field = 0; field < EB_COUNT(fields[0]); field++) {
		const char *name = fields[object->kind][field].name;
		json_t *keys = json_object_get(object->json, name);

		if (keys && !json_is_null(keys) && !json_is_object(keys))
			return eb_error_set(err, -EINVAL, "the %s %s has no keys under %s", kind,
					    object->name, name);
		for (void *at = json_object_iter(keys); at; at = json_object_iter_next(keys, at)) {
			const char *key = json_object_iter_key(at);
			int r = add_key(object, field, key, data, &total, err);

			if (r < 0)
				return eb_error_wrap(err, r, "the key \"%.*s\" of the %s %s",
						     NAME_MAX_LENGTH, key, kind, object->name);
		}
	}
	return 0;
}
