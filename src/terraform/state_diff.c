#include "terraform/state_diff.h"

#include <string.h>

#include "terraform/attributes.h"
#include "terraform/copies.h"

/* Walks two states side by side. */
struct pairing {
	const struct eb_instances *states[2];
	size_t next[2];
	const struct eb_instance *before; /* or NULL */
	const struct eb_instance *after;
};

static bool next_pair(struct pairing *pairing)
{
	const struct eb_instance *heads[2];

	for (size_t i = 0; i < 2; i++)
		heads[i] = pairing->next[i] < pairing->states[i]->count
				   ? &pairing->states[i]->items[pairing->next[i]]
				   : NULL;

	int order = heads[0] && heads[1] ? eb_instance_order(heads[0], heads[1]) : 0;

	pairing->before = order <= 0 ? heads[0] : NULL;
	pairing->after = order >= 0 ? heads[1] : NULL;
	pairing->next[0] += pairing->before != NULL;
	pairing->next[1] += pairing->after != NULL;
	return pairing->before || pairing->after;
}

struct eb_change_counts eb_states_count(const struct eb_instances *before,
					const struct eb_instances *after)
{
	struct eb_change_counts counts = { 0 };

	for (struct pairing pair = { .states = { before, after } }; next_pair(&pair);) {
		if ((pair.after ? pair.after : pair.before)->kind != EB_INSTANCE_MANAGED)
			continue;
		counts.added += !pair.before;
		counts.removed += !pair.after;
		counts.changed += pair.before && pair.after &&
				  !eb_attributes_compare(pair.before, pair.after, NULL, NULL);
	}
	return counts;
}

#define EXACT_DIGITS 15

struct report {
	const struct eb_marked_values *marked;
	json_t *attributes;
	json_t *values; /* NULL unless they were asked for */
};

static void add_value(json_t *object, const char *key, struct eb_span value, bool masked)
{
	if (value.size == 0)
		return;

	json_t *parsed = masked ? json_string("(sensitive)") : eb_json_parse(value);

	/* As a number it would be shown rounded. */
	if (json_is_real(parsed) && value.size > EXACT_DIGITS) {
		json_decref(parsed);
		parsed = json_stringn((const char *)value.data, value.size);
	}
	json_object_set_new(object, key, parsed ? parsed : json_string("(malformed)"));
}

static bool add_difference(const struct eb_difference *difference, void *context)
{
	struct report *report = context;

	if (json_array_size(report->attributes) == EB_DIFF_ATTRIBUTES_MAX)
		return false;

	const char *whole = difference->path[0] ? difference->path : "value";
	EB_AUTO_FREE char *path =
		eb_must(strndup(whole, eb_unmarked_length(report->marked, whole)));
	const char *last = json_string_value(
		json_array_get(report->attributes, json_array_size(report->attributes) - 1));

	if (last && strcmp(last, path) == 0)
		return true;

	json_t *text = json_string(path);

	json_array_append_new(report->attributes, text ? text : json_string("(malformed)"));
	if (!report->values)
		return true;

	json_t *value = eb_json_append(report->values);
	bool masked = difference->sensitive || strcmp(path, whole) != 0 ||
		      eb_holds_marked(report->marked, difference->before) ||
		      eb_holds_marked(report->marked, difference->after);

	eb_json_text(value, "attribute", path);
	add_value(value, "before", difference->before, masked);
	add_value(value, "after", difference->after, masked);
	eb_json_bool(value, "sensitive", masked);
	return true;
}

static void add_pair(const struct pairing *pair, const struct eb_marked_values *marked,
		     bool with_values, json_t *diff)
{
	static const char *const kinds[] = { "resource", "data", "output" };
	const struct eb_instance *either = pair->after ? pair->after : pair->before;
	const char *list = pair->after ? "added" : "removed";
	bool both = pair->before && pair->after;
	json_auto_t *attributes = json_array();
	json_auto_t *values = with_values ? json_array() : NULL;
	struct report report = { marked, attributes, values };
	bool complete = !(both || values) ||
			eb_attributes_compare(pair->before, pair->after, add_difference, &report);

	if (!either || (both && json_array_size(attributes) == 0))
		return;

	json_t *item = eb_json_append(json_object_get(diff, both ? "changed" : list));

	eb_json_text(item, "address", either->address);
	eb_json_text(item, "type", kinds[either->kind]);
	if (both)
		json_object_set(item, "attributes", attributes);
	if (values)
		json_object_set(item, "values", values);
	if (!complete)
		eb_json_bool(item, "truncated", true);
}

void eb_states_diff(const struct eb_instances *before, const struct eb_instances *after,
		    bool with_values, json_t *diff)
{
	EB_CLEANUP(eb_marked_values_clear) struct eb_marked_values marked = { 0 };

	eb_marked_values_add(&marked, before);
	eb_marked_values_add(&marked, after);
	for (struct pairing pair = { .states = { before, after } }; next_pair(&pair);)
		add_pair(&pair, &marked, with_values, diff);
}
