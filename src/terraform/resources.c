#include "terraform/resources.h"

#include <jansson.h>
#include <string.h>

#include "base/memory.h"

static void add_instance(json_t *set, const json_t *resource, const json_t *instance)
{
	json_auto_t *identity = eb_must(
		json_pack("[O?O?O?O?O?]", json_object_get(resource, "module"),
			  json_object_get(resource, "type"), json_object_get(resource, "name"),
			  json_object_get(instance, "index_key"),
			  json_object_get(json_object_get(instance, "attributes"), "id")));
	EB_AUTO_FREE char *key = eb_must(json_dumps(identity, JSON_COMPACT | JSON_SORT_KEYS));

	json_object_set_new(set, key, json_true());
}

/* An object with a key for each instance, or NULL. */
static json_t *instances_of(struct eb_span text)
{
	json_auto_t *state = json_loadb((const char *)text.data, text.size,
					JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
	const json_t *resources = json_object_get(state, "resources");
	json_t *set = json_is_array(resources) ? eb_must(json_object()) : NULL;

	for (size_t i = 0; i < json_array_size(resources); i++) {
		const json_t *resource = json_array_get(resources, i);
		const json_t *instances = json_object_get(resource, "instances");
		const char *mode = json_string_value(json_object_get(resource, "mode"));

		if (mode && strcmp(mode, "data") == 0)
			continue;
		for (size_t k = 0; k < json_array_size(instances); k++)
			add_instance(set, resource, json_array_get(instances, k));
	}
	return set;
}

bool eb_resources_kept(struct eb_span current, struct eb_span next)
{
	json_auto_t *needed = instances_of(current);
	json_auto_t *present = needed ? instances_of(next) : NULL;

	for (void *at = json_object_iter(needed); at; at = json_object_iter_next(needed, at))
		if (!json_object_get(present, json_object_iter_key(at)))
			return false;
	return present != NULL;
}
