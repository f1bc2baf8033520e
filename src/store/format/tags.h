/* tags.h - find a history's generations by number, tag or time. No I/O. */
#pragma once
#include "store/format/types.h"

/* Letters, digits, '.', '_' and '-'. It starts with a letter or digit, and is not a number. */
int eb_tag_check(const char *name, struct eb_error *err);

/* NULL if there is none. */
const struct eb_tag *eb_tag_find(const struct eb_history *history, const char *name);
bool eb_is_tagged(const struct eb_history *history, const struct eb_generation *generation);

/* A generation as a user names it. All zeros is the newest. */
struct eb_generation_ref {
	uint64_t number;
	const char *tag; /* borrowed */
	int64_t at_ns;	 /* the one that was current then */
};

/* A number from 1 on, or a tag. */
int eb_generation_ref_parse(const char *text, struct eb_generation_ref *ref, struct eb_error *err);

/* Lends a generation of a whole history. -ENOENT says why there is none. */
int eb_history_select(const struct eb_history *history, struct eb_generation_ref ref,
		      const struct eb_generation **found, struct eb_error *err);
