#include "agent/interest.h"

#include <inttypes.h>
#include <string.h>

#include "base/memory.h"

/* No directory has this number. */
#define ANY_DIRECTORY UINT64_MAX

static char *place_of(const char *target, uint64_t directory, const char *text)
{
	return eb_format("%s/%" PRIx64 "/%s", target ? target : "", directory, text);
}

static void add_path(struct eb_interests *interests, struct eb_span place, struct eb_span path)
{
	if (!eb_map_has(&interests->paths, place))
		eb_map_put(&interests->paths, place, EB_NEW(struct eb_map));
	eb_map_put(eb_map_get(&interests->paths, place), path, NULL);
}

void eb_interests_add(struct eb_interests *interests, const char *path, const char *target,
		      const struct eb_name *name)
{
	EB_AUTO_FREE char *place = place_of(target, name->directory, name->text);
	EB_AUTO_FREE char *parts = eb_strdup(path);

	add_path(interests, eb_span_text(place), eb_span_text(path));
	for (char *rest = parts; strchr(rest, '/');) {
		EB_AUTO_FREE char *above = place_of(target, ANY_DIRECTORY, strsep(&rest, "/"));

		add_path(interests, eb_span_text(above), eb_span_text(path));
	}
}

void eb_interests_merge(struct eb_interests *interests, struct eb_interests *from)
{
	for (struct eb_map_cursor place = { 0 }; eb_map_next(&from->paths, &place);)
		for (struct eb_map_cursor path = { 0 }; eb_map_next(place.value, &path);)
			add_path(interests, place.key, path.key);
	eb_interests_clear(from);
}

void eb_interests_find(const struct eb_interests *interests, const char *target,
		       const struct eb_name *name, eb_interest_visitor *visit, void *context)
{
	const struct {
		uint64_t directory;
		const char *text;
	} forms[] = { { name->directory, name->text },
		      { name->directory, "" },
		      { ANY_DIRECTORY, name->text } };

	for (size_t i = 0; i < EB_COUNT(forms); i++) {
		EB_AUTO_FREE char *place = place_of(target, forms[i].directory, forms[i].text);
		const struct eb_map *paths = eb_map_get(&interests->paths, eb_span_text(place));

		for (struct eb_map_cursor path = { 0 }; paths && eb_map_next(paths, &path);)
			visit((const char *)path.key.data, forms[i].directory == ANY_DIRECTORY,
			      context);
	}
}

static void set_free(void *set)
{
	eb_map_clear(set);
	free(set);
}

void eb_interests_clear(struct eb_interests *interests)
{
	eb_map_clear_with(&interests->paths, set_free);
}
