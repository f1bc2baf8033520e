#include "terraform/instances.h"

#include <string.h>

/* A million ordinary instances. A made-up state could otherwise take far more than its own size. */
#define BYTES_MAX (256 * EB_MIB)

void eb_instances_clear(struct eb_instances *instances)
{
	for (size_t i = 0; i < instances->count; i++)
		free(instances->items[i].address);
	free(instances->items);
	*instances = (struct eb_instances){ 0 };
}

void eb_append_key(struct eb_buf *out, const char *text)
{
	static const char specials[] = "\"\\\n\r\t";
	static const char letters[] = "\"\\nrt";

	eb_buf_printf(out, "[\"");
	for (const char *at = text; *at; at++) {
		const char *special = strchr(specials, *at);

		if (special)
			eb_buf_printf(out, "\\%c", letters[special - specials]);
		else
			eb_buf_append(out, at, 1);
		if ((*at == '$' || *at == '%') && at[1] == '{')
			eb_buf_append(out, at, 1);
	}
	eb_buf_printf(out, "\"]");
}

static bool add(struct eb_instances *instances, struct eb_instance instance)
{
	EB_PUSH(instances->items, instances->count, instance);
	instances->managed += instance.kind == EB_INSTANCE_MANAGED;
	instances->bytes += sizeof(instance) + strlen(instance.address);
	return instances->bytes <= BYTES_MAX;
}

static bool add_instance(struct eb_instances *instances, const char *resource,
			 enum eb_instance_kind kind, struct eb_span object)
{
	enum {
		KEY,
		DEPOSED,
		STATUS,
		ATTRIBUTES,
		FLAT,
		SENSITIVE,
		COUNT
	};
	static const char *const names[COUNT] = {
		"\"index_key\"",  "\"deposed\"",	 "\"status\"",
		"\"attributes\"", "\"attributes_flat\"", "\"sensitive_attributes\""
	};
	EB_CLEANUP(eb_buf_clear) struct eb_buf address = { 0 };
	struct eb_span found[COUNT];

	if (!eb_json_members(object, names, found, COUNT))
		return false;

	EB_AUTO_FREE char *key = eb_json_unquote(found[KEY]);
	EB_AUTO_FREE char *deposed = eb_json_unquote(found[DEPOSED]);

	eb_buf_printf(&address, "%s", resource);
	if (key)
		eb_append_key(&address, key);
	else if (found[KEY].size > 0 && !eb_json_is(found[KEY], "null"))
		eb_buf_printf(&address, "[%.*s]", (int)found[KEY].size, found[KEY].data);
	if (deposed && *deposed)
		eb_buf_printf(&address, " (deposed object %s)", deposed);
	return add(instances,
		   (struct eb_instance){ .address = eb_strdup(eb_buf_text(&address)),
					 .kind = kind,
					 .value = found[found[ATTRIBUTES].size ? ATTRIBUTES : FLAT],
					 .sensitive = found[SENSITIVE],
					 .status = found[STATUS] });
}

static bool add_resource(struct eb_instances *instances, struct eb_span object)
{
	enum {
		MODULE,
		MODE,
		TYPE,
		NAME,
		INSTANCES,
		COUNT
	};
	static const char *const names[COUNT] = { "\"module\"", "\"mode\"", "\"type\"", "\"name\"",
						  "\"instances\"" };
	struct eb_span found[COUNT];
	bool sound = eb_json_members(object, names, found, COUNT);
	EB_AUTO_FREE char *module = eb_json_unquote(found[MODULE]);
	EB_AUTO_FREE char *type = eb_json_unquote(found[TYPE]);
	EB_AUTO_FREE char *name = eb_json_unquote(found[NAME]);

	if (!sound || !type || !name)
		return false;

	bool is_data = eb_json_is(found[MODE], "\"data\"");
	EB_AUTO_FREE char *address =
		eb_format("%s%s%s%s.%s", module ? module : "", module && *module ? "." : "",
			  is_data ? "data." : "", type, name);
	struct eb_json_walk walk = eb_json_walk(found[INSTANCES]);

	while (sound && eb_json_step(&walk))
		sound = add_instance(instances, address,
				     is_data ? EB_INSTANCE_DATA : EB_INSTANCE_MANAGED, walk.value);
	return sound && !walk.failed;
}

static bool add_output(struct eb_instances *instances, struct eb_span key, struct eb_span object)
{
	static const char *const names[] = { "\"value\"", "\"sensitive\"" };
	EB_AUTO_FREE char *name = eb_json_unquote(key);
	struct eb_span found[EB_COUNT(names)];

	return name && eb_json_members(object, names, found, EB_COUNT(names)) &&
	       add(instances, (struct eb_instance){ .address = eb_format("output.%s", name),
						    .kind = EB_INSTANCE_OUTPUT,
						    .value = found[0],
						    .sensitive = found[1] });
}

int eb_instance_order(const struct eb_instance *a, const struct eb_instance *b)
{
	int outputs_last = (a->kind == EB_INSTANCE_OUTPUT) - (b->kind == EB_INSTANCE_OUTPUT);

	return outputs_last ? outputs_last : strverscmp(a->address, b->address);
}

static int order(const void *a, const void *b)
{
	return eb_instance_order(a, b);
}

bool eb_instances_read(struct eb_span text, struct eb_instances *instances)
{
	enum {
		RESOURCES,
		OUTPUTS,
		OLD_MODULES,
		COUNT
	};
	static const char *const names[COUNT] = { "\"resources\"", "\"outputs\"", "\"modules\"" };
	struct eb_span root = eb_json_root(text);
	struct eb_span found[COUNT];
	bool sound = eb_json_members(root, names, found, COUNT) && !found[OLD_MODULES].size;
	struct eb_json_walk resources = eb_json_walk(found[RESOURCES]);
	struct eb_json_walk outputs = eb_json_walk(found[OUTPUTS]);

	*instances = (struct eb_instances){ 0 };
	while (sound && eb_json_step(&resources))
		sound = add_resource(instances, resources.value);
	while (sound && eb_json_step(&outputs))
		sound = add_output(instances, outputs.key, outputs.value);
	if (instances->count > 0)
		qsort(instances->items, instances->count, sizeof(*instances->items), order);
	return root.size == 0 || (sound && !resources.failed && !outputs.failed);
}
