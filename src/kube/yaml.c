#include <errno.h>
#include <string.h>
#include <yaml.h>

#include "base/map.h"
#include "base/text.h"
#include "kube/documents.h"

#define DEPTH_MAX 100
#define ALIASED_MAX (16 * EB_MIB) /* what all aliases together may stand for */
#define VALUE_WEIGHT 16		  /* beside its text */

struct anchor {
	json_t *value;
	size_t weight;
	size_t height;
};

struct loader {
	struct eb_span text;
	yaml_parser_t parser;
	yaml_event_t event;
	struct eb_map anchors;
	size_t values;
	size_t weight; /* about the size so far, with aliases written out */
	size_t aliased;
	size_t deepest; /* within the node that is being loaded */
	struct eb_error *err;
};

static void anchor_free(void *anchor)
{
	if (anchor)
		json_decref(((struct anchor *)anchor)->value);
	free(anchor);
}

static void loader_clear(struct loader *loader)
{
	eb_map_clear_with(&loader->anchors, anchor_free);
	yaml_event_delete(&loader->event);
	yaml_parser_delete(&loader->parser);
}

int eb_kube_too_many_values(struct eb_error *err)
{
	return eb_error_set(err, -EFBIG, "it has over %d values; give fewer objects at a time",
			    EB_KUBE_VALUES_MAX);
}

static int refuse(const struct loader *loader, const char *fault)
{
	return eb_error_set(loader->err, -EINVAL, "line %zu %s", loader->event.start_mark.line + 1,
			    fault);
}

/* Names what a copy from a page or an editor leaves in a line, unseen. NULL if there is none. */
static const char *hidden_fault(struct eb_span text, size_t line_index)
{
	const char *line = (const char *)text.data;
	const char *end = line + text.size;
	const char *next = memchr(line, '\n', text.size);

	for (; line_index > 0 && next; line_index--) {
		line = next + 1;
		next = memchr(line, '\n', (size_t)(end - line));
	}

	size_t size = (size_t)((next ? next : end) - line);
	size_t spaces = 0;

	while (spaces < size && line[spaces] == ' ')
		spaces++;
	if (spaces < size && line[spaces] == '\t')
		return "is indented with a tab; use spaces";
	if (size >= 3 && memcmp(line, "```", 3) == 0)
		return "is a Markdown fence; remove it";
	if (memmem(line, size, "\u00a0", strlen("\u00a0")))
		return "has a no-break space; type it again";
	return NULL;
}

static int advance(struct loader *loader)
{
	const yaml_parser_t *parser = &loader->parser;

	yaml_event_delete(&loader->event);
	if (yaml_parser_parse(&loader->parser, &loader->event))
		return 0;

	/* These are fixed texts of libyaml's. */
	const char *problem = parser->problem ? parser->problem : "out of memory";

	if (parser->error == YAML_READER_ERROR)
		return eb_error_set(loader->err, -EINVAL, "it is not YAML at byte %zu (%s)",
				    parser->problem_offset + 1, problem);

	/* A key that lacks its colon and space is noticed only on the next line. */
	for (size_t back = 0; back <= EB_MIN(parser->problem_mark.line, 1); back++) {
		size_t line = parser->problem_mark.line - back;
		const char *fault = hidden_fault(loader->text, line);

		if (fault)
			return eb_error_set(loader->err, -EINVAL, "it is not YAML: line %zu %s",
					    line + 1, fault);
	}
	return eb_error_set(loader->err, -EINVAL, "it is not YAML at line %zu, column %zu (%s)",
			    parser->problem_mark.line + 1, parser->problem_mark.column + 1,
			    problem);
}

static bool is_one_of(const char *text, const char *const *choices)
{
	while (*choices && strcmp(text, *choices) != 0)
		choices++;
	return *choices != NULL;
}

static int load_scalar(struct loader *loader, json_t **value)
{
	static const char *const nulls[] = { "", "~", "null", "Null", "NULL", NULL };
	static const char *const tags[] = { "!",	   YAML_STR_TAG,
					    YAML_INT_TAG,  YAML_FLOAT_TAG,
					    YAML_BOOL_TAG, NULL };
	const char *text = (const char *)loader->event.data.scalar.value;
	const char *tag = (const char *)loader->event.data.scalar.tag;
	size_t size = loader->event.data.scalar.length;
	bool plain = loader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;

	loader->weight += size;
	if (tag ? strcmp(tag, YAML_NULL_TAG) == 0 : plain && is_one_of(text, nulls))
		*value = json_null();
	else if (tag && !is_one_of(tag, tags))
		return refuse(loader, "has a tag that would change its value; write the value out");
	else
		*value = json_stringn(text, size);
	return *value ? 0 : refuse(loader, "is not UTF-8");
}

static int load_alias(struct loader *loader, size_t depth, json_t **value)
{
	const struct anchor *anchor = eb_map_get(
		&loader->anchors, eb_span_text((const char *)loader->event.data.alias.anchor));

	if (!anchor)
		return refuse(loader, "has an alias with no anchor before it");
	loader->weight += anchor->weight;
	loader->aliased += anchor->weight;
	loader->deepest = depth + anchor->height;
	if (loader->aliased > ALIASED_MAX)
		return eb_error_set(loader->err, -EFBIG,
				    "its aliases stand for over %s; write the values out",
				    eb_text_size(ALIASED_MAX).text);
	*value = json_incref(anchor->value);
	return loader->deepest > DEPTH_MAX ? refuse(loader, "is nested too deeply") : 0;
}

static int load_node(struct loader *loader, size_t depth, json_t **value);

static int load_sequence(struct loader *loader, size_t depth, json_t *array)
{
	int r = advance(loader);

	while (r == 0 && loader->event.type != YAML_SEQUENCE_END_EVENT) {
		json_auto_t *item = NULL;

		r = load_node(loader, depth + 1, &item);
		json_array_append(array, item);
		if (r == 0)
			r = advance(loader);
	}
	return r;
}

static int load_pair(struct loader *loader, size_t depth, json_t *object)
{
	json_auto_t *key = NULL;
	json_auto_t *value = NULL;
	int r = load_node(loader, depth + 1, &key);
	const char *name = json_string_value(key);

	if (r < 0)
		return r;
	if (!name || strlen(name) != json_string_length(key))
		return refuse(loader, "has a key that is not text; put it in quotes");
	if (json_object_get(object, name))
		return refuse(loader, "repeats a key; keep one of the two");
	r = advance(loader);
	if (r == 0)
		r = load_node(loader, depth + 1, &value);
	json_object_set(object, name, value);
	return r;
}

static int load_mapping(struct loader *loader, size_t depth, json_t *object)
{
	int r = advance(loader);

	while (r == 0 && loader->event.type != YAML_MAPPING_END_EVENT) {
		r = load_pair(loader, depth, object);
		if (r == 0)
			r = advance(loader);
	}

	json_auto_t *merged = json_incref(json_object_get(object, "<<"));

	json_object_del(object, "<<");
	json_object_update_missing(object, merged);
	for (size_t i = 0; i < json_array_size(merged); i++)
		json_object_update_missing(object, json_array_get(merged, i));
	return r;
}

static const yaml_char_t *anchor_of(const yaml_event_t *event)
{
	switch (event->type) {
	case YAML_SCALAR_EVENT:
		return event->data.scalar.anchor;
	case YAML_SEQUENCE_START_EVENT:
		return event->data.sequence_start.anchor;
	case YAML_MAPPING_START_EVENT:
		return event->data.mapping_start.anchor;
	default:
		return NULL;
	}
}

/* Starts at the node's first event, and stops at its last. The caller frees *value either way. */
static int load_node(struct loader *loader, size_t depth, json_t **value)
{
	EB_AUTO_FREE char *name = eb_strdup((const char *)anchor_of(&loader->event));
	size_t weight_before = loader->weight;
	size_t deepest_before = loader->deepest;
	int r = 0;

	if (depth > DEPTH_MAX)
		return refuse(loader, "is nested too deeply");
	if (++loader->values > EB_KUBE_VALUES_MAX)
		return eb_kube_too_many_values(loader->err);
	loader->weight += VALUE_WEIGHT;
	loader->deepest = depth;
	if (loader->event.type == YAML_ALIAS_EVENT)
		r = load_alias(loader, depth, value);
	else if (loader->event.type == YAML_SCALAR_EVENT)
		r = load_scalar(loader, value);
	else if (loader->event.type == YAML_SEQUENCE_START_EVENT)
		r = load_sequence(loader, depth, *value = eb_must(json_array()));
	else
		r = load_mapping(loader, depth, *value = eb_must(json_object()));
	if (r == 0 && name) {
		struct anchor anchor = { json_incref(*value), loader->weight - weight_before,
					 loader->deepest - depth };

		anchor_free(eb_map_put(&loader->anchors, eb_span_text(name),
				       eb_memdup(&anchor, sizeof(anchor))));
	}
	loader->deepest = EB_MAX(loader->deepest, deepest_before);
	return r;
}

int eb_kube_parse_yaml(struct eb_span text, json_t *documents, struct eb_error *err)
{
	EB_CLEANUP(loader_clear) struct loader loader = { .text = text, .err = err };

	eb_must(yaml_parser_initialize(&loader.parser) ? &loader : NULL);
	yaml_parser_set_input_string(&loader.parser, text.data, text.size);

	int r = advance(&loader);

	while (r == 0 && loader.event.type != YAML_STREAM_END_EVENT) {
		json_auto_t *document = NULL;
		bool starts = loader.event.type == YAML_DOCUMENT_START_EVENT;

		r = advance(&loader);
		if (r == 0 && starts)
			r = load_node(&loader, 0, &document);
		json_array_append(documents, document);
	}
	return r;
}
