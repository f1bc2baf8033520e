#include "backup/s3_stored.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/suggest.h"
#include "base/text.h"
#include "config/ini.h"
#include "kube/objects.h"

#define KEY_PREFIX "etcd-"
#define SWITCH_KEY "etcd-s3" /* k3s's own, which gets copied with the rest */

/* EB_S3_OPTION_COUNT if there is none. */
static enum eb_s3_option option_named(const char *key)
{
	enum eb_s3_option option = 0;

	while (option < EB_S3_OPTION_COUNT && !eb_ini_key_is(key, eb_s3_option_key(option)))
		option++;
	return option;
}

static bool starts_as_setting(const char *key)
{
	return strncasecmp(key, "etcd-s3", 7) == 0 || strncasecmp(key, "etcd_s3", 7) == 0;
}

/* -EINVAL if it is like one of ours, and otherwise 0. */
static int refuse_misspelling(const char *written, struct eb_error *err)
{
	EB_AUTO_FREE char *key = eb_strdup(written);

	for (char *at = key; *at; at++)
		*at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));

	EB_AUTO_FREE char *longer =
		eb_format(KEY_PREFIX "%s%s", eb_starts_with(key, "s3-") ? "" : "s3-", key);
	struct eb_suggestion suggestion = { .typed = eb_starts_with(key, KEY_PREFIX) ? key
										     : longer };

	for (enum eb_s3_option each = 0; each < EB_S3_OPTION_COUNT; each++)
		eb_suggest(&suggestion, eb_s3_option_key(each));
	if (!suggestion.best)
		return 0;
	return eb_error_set(err, -EINVAL, "unknown key '%s'; did you mean '%s'?", key,
			    suggestion.best);
}

struct reading {
	struct eb_s3_options *options;
	int lines[EB_S3_OPTION_COUNT]; /* where each was set */
};

static int take_entry(const struct eb_ini_entry *entry, void *context, struct eb_error *err)
{
	struct reading *reading = context;

	if (!entry->key || eb_ini_key_is(entry->key, SWITCH_KEY))
		return 0;

	enum eb_s3_option option = option_named(entry->key);

	if (option == EB_S3_OPTION_COUNT && refuse_misspelling(entry->key, err) < 0)
		return -EINVAL;
	/* What is not like a key may be the rest of a secret, so it is not shown. */
	if (option == EB_S3_OPTION_COUNT)
		return eb_error_set(err, -EINVAL,
				    "unknown key; 'etcdblob help backup' lists the keys");
	if (reading->lines[option])
		return eb_error_set(err, -EINVAL, "'%s' is on line %d already; keep one of the two",
				    eb_s3_option_key(option), reading->lines[option]);
	eb_s3_options_set(reading->options, option, *entry->value ? entry->value : NULL);
	reading->lines[option] = entry->line;
	return 0;
}

static int parse_lines(struct eb_span text, struct eb_s3_options *options, struct eb_error *err)
{
	const struct eb_ini_reader reader = {
		.pem_key = eb_s3_option_key(EB_S3_ENDPOINT_CA),
		.take = take_entry,
		.context = &(struct reading){ .options = options },
	};

	return eb_ini_read(&reader, text, err);
}

static int read_text(struct eb_span bytes, struct eb_buf *text, struct eb_error *err)
{
	eb_buf_reserve(text, bytes.size + 1); /* growing would leave a copy behind */
	eb_buf_append(text, bytes.data, bytes.size);
	return eb_text_normalize(text, err);
}

/* A Secret may serve other programs too, so keys that are not like ours are passed over. */
static int take_pair(const struct eb_pair *pair, struct eb_s3_options *options,
		     struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };
	enum eb_s3_option option = option_named(pair->name);

	if (eb_ini_key_is(pair->name, SWITCH_KEY))
		return 0;
	if (option == EB_S3_OPTION_COUNT && refuse_misspelling(pair->name, err) < 0)
		return -EINVAL;
	if (option == EB_S3_OPTION_COUNT && starts_as_setting(pair->name))
		return eb_error_set(err, -EINVAL,
				    "unknown key '%s'; 'etcdblob help backup' lists the keys",
				    pair->name);
	if (option == EB_S3_OPTION_COUNT)
		return 0;
	if (options->of[option])
		return eb_error_set(err, -EINVAL, "'%s' is there in two spellings; keep one",
				    eb_s3_option_key(option));
	if (read_text(eb_span_of(pair->value, pair->size), &text, err) < 0)
		return eb_error_wrap(err, -EINVAL, "%s", pair->name);

	const char *value = eb_trim((char *)eb_buf_text(&text));

	eb_s3_options_set(options, option, *value ? value : NULL);
	return 0;
}

int eb_s3_options_of_pairs(const struct eb_pairs *pairs, struct eb_s3_options *options,
			   struct eb_error *err)
{
	int r = 0;

	*options = (struct eb_s3_options){ .stored = true };
	/* A fault does not end this, since eb_s3_match_settings() must still learn of the secret
	 * key. */
	for (size_t i = 0; i < pairs->count; i++)
		if (take_pair(&pairs->items[i], options, r < 0 ? NULL : err) < 0)
			r = -EINVAL;
	return r;
}

void eb_s3_named_ca_of_pairs(const struct eb_pairs *pairs, struct eb_s3_options *options)
{
	for (size_t i = 0; i < pairs->count; i++) {
		EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };

		if (read_text(eb_span_of(pairs->items[i].value, pairs->items[i].size), &text,
			      NULL) == 0)
			eb_buf_printf(&options->named_ca, "%s\n", eb_buf_text(&text));
	}
}

/* JSON, or YAML with a key that only an object has. A file of lines may start with a [heading]. */
static bool is_manifest(const char *text)
{
	static const char *const keys[] = { "apiVersion", "kind", "metadata", "stringData",
					    "data" };

	if (text[strspn(text, " \t\n[")] == '{')
		return true;
	for (const char *line = text; line; line = strchr(line, '\n')) {
		line += strspn(line, " \t\n{\"'");
		for (size_t i = 0; i < EB_COUNT(keys); i++) {
			const char *end =
				eb_starts_with(line, keys[i]) ? line + strlen(keys[i]) : "";

			if (end[strspn(end, " \"'")] == ':')
				return true;
		}
	}
	return false;
}

static int data_of(const struct eb_kube_object *object, struct eb_pairs *data, struct eb_error *err)
{
	return eb_kube_data(object, data, err) < 0 ? -EINVAL : 0;
}

/* NULL for any name. */
static int take_config_maps(const struct eb_kube_objects *objects, const char *name,
			    struct eb_s3_options *options, struct eb_error *err)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < objects->count; i++) {
		EB_CLEANUP(eb_pairs_clear) struct eb_pairs data = { 0 };
		const struct eb_kube_object *each = &objects->items[i];

		if (each->kind == EB_KUBE_CONFIG_MAP && (!name || strcmp(each->name, name) == 0))
			r = data_of(each, &data, err);
		eb_s3_named_ca_of_pairs(&data, options);
	}
	return r;
}

static bool has_settings(const struct eb_kube_object *object)
{
	for (enum eb_s3_option each = 0; each < EB_S3_OPTION_COUNT; each++)
		if (object->kind == EB_KUBE_SECRET &&
		    eb_kube_has_key(object, eb_s3_option_key(each)))
			return true;
	return false;
}

static int take_objects(const struct eb_kube_objects *objects, struct eb_s3_options *options,
			struct eb_error *err)
{
	EB_CLEANUP(eb_pairs_clear) struct eb_pairs data = { 0 };
	const struct eb_kube_object *secret = NULL;

	for (size_t i = 0; i < objects->count; i++) {
		if (!has_settings(&objects->items[i]))
			continue;
		if (secret)
			return eb_error_set(err, -EINVAL,
					    "the Secrets %s and %s both have settings; keep one",
					    secret->name, objects->items[i].name);
		secret = &objects->items[i];
	}
	if (!secret)
		return eb_error_set(err, -EINVAL,
				    "it has no Secret with keys such as etcd-s3-bucket under "
				    "stringData or data");

	int r = data_of(secret, &data, err);

	if (r == 0)
		r = eb_s3_options_of_pairs(&data, options, err);
	if (r == 0 && options->of[EB_S3_ENDPOINT_CA_NAME])
		r = take_config_maps(objects, options->of[EB_S3_ENDPOINT_CA_NAME], options, err);
	return r;
}

int eb_s3_options_parse(struct eb_span bytes, struct eb_s3_options *options, struct eb_error *err)
{
	EB_CLEANUP(eb_kube_objects_clear) struct eb_kube_objects objects = { 0 };
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };
	int r = read_text(bytes, &text, err);

	*options = (struct eb_s3_options){ .stored = true };
	if (r < 0)
		return r;
	if (!is_manifest(eb_buf_text(&text)))
		return parse_lines(eb_buf_span(&text), options, err);
	r = eb_kube_parse(&text, &objects, err);
	return r < 0 ? r : take_objects(&objects, options, err);
}

int eb_s3_named_ca_parse(struct eb_span bytes, struct eb_s3_options *options, struct eb_error *err)
{
	EB_CLEANUP(eb_kube_objects_clear) struct eb_kube_objects objects = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };
	int r = read_text(bytes, &text, err);

	if (r == 0 && !is_manifest(eb_buf_text(&text))) {
		eb_buf_append(&options->named_ca, text.data, text.size);
		return 0;
	}
	if (r == 0)
		r = eb_kube_parse(&text, &objects, err);
	return r < 0 ? r : take_config_maps(&objects, NULL, options, err);
}

#define MANIFEST_LINES 12 /* about what a Secret in YAML has beside its keys */

/* Cuts the text up. */
static enum eb_s3_match match_lines(char *text)
{
	size_t settings = 0;
	size_t others = 0;
	bool has_secret = false;

	for (char *rest = text; rest;) {
		const char *line = eb_trim(strsep(&rest, "\n"));
		const char *key = line + strspn(line, "\t #;\"'\xc2\xa0");
		bool is_setting = starts_as_setting(key);

		has_secret |= is_setting && strncasecmp(key + 7 + !!key[7], "secret", 6) == 0;
		settings += is_setting;
		others += !is_setting && *line && !strchr("#;", *line);
	}
	/* A typing mistake leaves the key just as readable. A page that only quotes settings has
	 * more lines of its own. */
	if (has_secret && others <= settings + MANIFEST_LINES)
		return EB_S3_FULL_MATCH;
	return settings > 0 ? EB_S3_PARTIAL_MATCH : EB_S3_NO_MATCH;
}

/* A manifest that has more than the Secret and its ConfigMap is mostly something else. */
static bool has_other_objects(struct eb_buf *text)
{
	EB_CLEANUP(eb_kube_objects_clear) struct eb_kube_objects objects = { 0 };
	size_t count = 0;

	if (!is_manifest(eb_buf_text(text)) || eb_kube_parse(text, &objects, NULL) < 0)
		return false;
	for (size_t i = 0; i < json_array_size(objects.documents); i++) {
		const json_t *each = json_array_get(objects.documents, i);
		const json_t *items = json_is_array(each) ? each : json_object_get(each, "items");

		count += items ? json_array_size(items) : !json_is_null(each);
	}
	return count > 2;
}

enum eb_s3_match eb_s3_match_settings(struct eb_span bytes)
{
	EB_CLEANUP(eb_s3_options_clear) struct eb_s3_options options = { 0 };
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };

	if (read_text(bytes, &text, NULL) < 0 || (!strcasestr(eb_buf_text(&text), "etcd-s3") &&
						  !strcasestr(eb_buf_text(&text), "etcd_s3")))
		return EB_S3_NO_MATCH;

	/* Lines tell little of JSON on one line, or of settings that are mostly a certificate. */
	bool parses = eb_s3_options_parse(bytes, &options, NULL) == 0;
	bool has_secret =
		options.of[EB_S3_SECRET_KEY] && (parses || is_manifest(eb_buf_text(&text)));

	if (has_secret && !has_other_objects(&text))
		return EB_S3_FULL_MATCH;

	enum eb_s3_match match = match_lines((char *)eb_buf_text(&text));

	return has_secret && match == EB_S3_NO_MATCH ? EB_S3_PARTIAL_MATCH : match;
}
