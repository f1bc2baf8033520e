/* undo.h - roll back or undo, and report what that changed. */
#pragma once
#include "history/diff.h"
#include "store/rollback.h"

/* *report has the file's new entry and `restored`. After an undo it also has `undone`: the diff of
 * the run that was taken back, or null. The caller releases it, and clears the entry. */
int eb_rollback_and_report(const struct eb_ctx *ctx, struct eb_store *store,
			   const struct eb_rollback *request, struct eb_entry *entry,
			   json_t **report, struct eb_error *err);
