/* dump_keys.h - which of a namespace's keys a dump carries as records.
 *
 * That is all of them, known to this release or not, except the settings, the chunks, what belongs
 * to a living client, and hints about one cluster's state.
 */
#pragma once
#include "store/namespace/namespace.h"

/* Takes a key relative to the root. False too for one that no namespace may hold. */
bool eb_dump_carries(const char *key);

/* Visits them in order, without making etcd load the chunks that lie between. */
int eb_dump_each_record(const struct eb_ctx *ctx, const struct eb_namespace *ns, int64_t revision,
			eb_kv_visitor *visit, void *context, struct eb_error *err);
