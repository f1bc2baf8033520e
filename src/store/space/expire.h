/* expire.h - drop the history that the settings no longer retain. */
#pragma once
#include "store/space/gc_policy.h"
#include "store/space/mark.h"

/* Drops what the marks found expired, unless it has changed since, and adds it to the report.
 * Shortening a history takes a put, so that waits for another pass if etcd is full. */
int eb_expire(const struct eb_ctx *ctx, struct eb_space *space, const struct eb_marks *marks,
	      struct eb_collect_report *report, struct eb_error *err);
