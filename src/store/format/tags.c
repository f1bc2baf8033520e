#include "store/format/tags.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

int eb_tag_check(const char *name, struct eb_error *err)
{
	size_t size = strspn(name, LETTERS DIGITS "._-");

	if (name[size] || size > EB_TAG_MAX || !isalnum((unsigned char)name[0]) ||
	    size == strspn(name, DIGITS))
		return eb_error_set(
			err, -EINVAL,
			"'%s' is not a tag; use up to %d letters, digits, '.', '_' and "
			"'-', start with a letter or digit, and do not use digits alone",
			name, EB_TAG_MAX);
	return 0;
}

const struct eb_tag *eb_tag_find(const struct eb_history *history, const char *name)
{
	for (size_t i = 0; i < history->tag_count; i++)
		if (strcmp(history->tags[i].name, name) == 0)
			return &history->tags[i];
	return NULL;
}

bool eb_is_tagged(const struct eb_history *history, const struct eb_generation *generation)
{
	for (size_t i = 0; i < history->tag_count; i++)
		if (eb_generation_has_number(generation, history->tags[i].number))
			return true;
	return false;
}

int eb_generation_ref_parse(const char *text, struct eb_generation_ref *ref, struct eb_error *err)
{
	*ref = (struct eb_generation_ref){ 0 };
	if (eb_tag_check(text, NULL) == 0)
		ref->tag = text;
	else if (eb_parse_u64(text, &ref->number, NULL) < 0 || ref->number == 0)
		return eb_error_set(err, -EINVAL,
				    "'%s' is not a generation; give a number from 1 on, or a tag",
				    text);
	return 0;
}

static int select_by_time(const struct eb_history *history, int64_t at_ns,
			  const struct eb_generation **found, struct eb_error *err)
{
	size_t i = 0;

	while (i < history->count && history->generations[i].time_ns > at_ns)
		i++;
	if (i == history->count)
		return eb_error_set(err, -ENOENT, "its history starts at %s, which is after %s",
				    eb_text_time(history->generations[i - 1].time_ns).text,
				    eb_text_time(at_ns).text);

	const struct eb_generation *generation = &history->generations[i];
	int64_t end_ns = i == 0 ? history->removed_ns : generation->replaced.time_ns;
	const struct eb_generation *next = i > 0 ? generation - 1 : NULL;
	/* Format 1 did not record when a generation was replaced. */
	bool ends_unknown =
		next && !end_ns && !eb_generation_has_number(next, generation->number + 1);

	if (ends_unknown || (end_ns && end_ns <= at_ns))
		return eb_error_set(err, -ENOENT,
				    "at %s it was removed, or had a generation that is no longer "
				    "retained; the last before that is %" PRIu64,
				    eb_text_time(at_ns).text, generation->number);
	*found = generation;
	return 0;
}

int eb_history_select(const struct eb_history *history, struct eb_generation_ref ref,
		      const struct eb_generation **found, struct eb_error *err)
{
	const struct eb_tag *tag = ref.tag ? eb_tag_find(history, ref.tag) : NULL;
	uint64_t number = tag ? tag->number : ref.number;

	*found = &history->generations[0];
	if (ref.at_ns)
		return select_by_time(history, ref.at_ns, found, err);
	if (ref.tag && !tag)
		return eb_error_advise(err, -ENOENT, EB_REMEDY_FIND_TAG, "it has no tag '%s'",
				       ref.tag);
	if (number && !eb_history_find(history, number))
		return eb_error_advise(err, -ENOENT, EB_REMEDY_FIND_GENERATION,
				       "generation %" PRIu64 " is not retained", number);
	if (number)
		*found = eb_history_find(history, number);
	return 0;
}
