/* text_diff.h - a unified diff, from diff(1). The texts touch no disk. */
#pragma once
#include "history/content.h"

#define EB_TEXT_DIFF_MAX (64 * EB_MIB)

/* Appends the diff of two generations, either of which may be NULL, and returns 1. Returns 0 if one
 * is too large, or is not UTF-8 text. */
int eb_generations_diff(const struct eb_file_history *file, const char *path,
			const struct eb_generation *const sides[2], struct eb_buf *out,
			struct eb_error *err);
