/* diff.h - compare two generations of a file. The result is JSON, which each front end shows in its
 * own way; docs/cli.md has the fields. */
#pragma once
#include "history/content.h"

struct eb_diff_request {
	const char *path;
	const char *from; /* a number or tag; NULL: what was current before the run of `to` */
	const char *to;	  /* NULL: the newest */
	bool values;
};

/* The caller releases *diff. */
int eb_diff(const struct eb_ctx *ctx, struct eb_store *store, const struct eb_diff_request *request,
	    json_t **diff, struct eb_error *err);

/* The three lists of a diff, with the sign that Terraform gives each. */
struct eb_diff_list {
	const char *field;
	char sign;
};

extern const struct eb_diff_list eb_diff_lists[3];

/* For one of an item's `values`: "BEFORE -> AFTER", or AFTER alone if it is new. The caller frees
 * it. */
char *eb_diff_value_text(const json_t *value);

/* What to say of a diff that lists nothing and has no text; otherwise NULL. */
const char *eb_diff_verdict(const json_t *diff);
