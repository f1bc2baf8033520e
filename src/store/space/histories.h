/* histories.h - visit every history of a namespace, each with all of its generations. */
#pragma once
#include "store/namespace/namespace.h"

struct eb_stored_history {
	struct eb_name name;
	int64_t revision; /* of its record; 0 for older generations whose record has gone */
	size_t in_record; /* how many of the generations lie in that record */
	struct eb_history history;
};

struct eb_histories_visitor {
	void (*visit)(const struct eb_stored_history *stored, void *context);
	void (*unreadable)(const struct eb_kv *kv, struct eb_error *why, void *context);
	void *context;
};

int eb_histories_each(const struct eb_ctx *ctx, struct eb_namespace *ns, int64_t revision,
		      const struct eb_histories_visitor *visitor, struct eb_error *err);
