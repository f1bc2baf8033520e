/* stamps.h - which chunks are stored, learned without making etcd load any. */
#pragma once
#include "store/namespace/namespace.h"

struct eb_stamp {
	struct eb_id id;
	size_t stored_size; /* 0 if the stamp is unreadable */
	int64_t revision;
};

/* Visits them as of `revision`; 0 is now. A key that names no chunk is passed over. */
typedef int eb_stamp_visitor(const struct eb_stamp *stamp, void *context, struct eb_error *err);
int eb_stamps_each(const struct eb_ctx *ctx, struct eb_namespace *ns, int64_t revision,
		   eb_stamp_visitor *visit, void *context, struct eb_error *err);

int eb_stamps_total(const struct eb_ctx *ctx, struct eb_namespace *ns, uint64_t *bytes,
		    struct eb_error *err);

/* At least that total, and exactly it unless the bound is within `enough`. In a namespace of many
 * chunks it seldom reads them. */
int eb_stamps_bound(const struct eb_ctx *ctx, struct eb_namespace *ns, uint64_t enough,
		    uint64_t *bytes, struct eb_error *err);
