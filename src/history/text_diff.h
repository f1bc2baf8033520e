/* text_diff.h - a unified diff, from diff(1). The texts touch no disk. */
#pragma once
#include "base/buf.h"
#include "base/memory.h"

#define EB_TEXT_DIFF_MAX (64 * EB_MIB)

/* UTF-8, with no NUL. */
bool eb_is_text(struct eb_span bytes);

struct eb_diff_side {
	const char *label;
	struct eb_span text;
};

int eb_text_diff(struct eb_diff_side before, struct eb_diff_side after, struct eb_buf *out,
		 struct eb_error *err);
