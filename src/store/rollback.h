/* rollback.h - make an old generation current again, as a new one.
 *
 * Terraform accepts a saved plan if the state has the lineage and serial that it was made for. So a
 * plain state comes back with a serial above any that its name has had, and no other byte changed.
 * Any other file comes back exactly, which sends no data.
 */
#pragma once
#include "store/file.h"

struct eb_rollback {
	const char *path;
	struct eb_generation_ref to;
	bool undo; /* go to what was current before the last run, or before the file's removal */
	bool exact;
	uint64_t expected_id; /* of the current generation, else EB_E_CONFLICT; 0: any */
	struct eb_lock_fence fence;
	const char *message;
};

struct eb_rollback_result {
	struct eb_entry entry;
	uint64_t restored;
	uint64_t replaced; /* 0 if the file had been removed */
};

/* Makes removed parent directories again. Clear result->entry either way. */
int eb_rollback(const struct eb_ctx *ctx, struct eb_store *store, const struct eb_rollback *request,
		struct eb_rollback_result *result, struct eb_error *err);

/* Lends the generation that was current before the run of generations[index]. It is NULL if the
 * run made the file; -ENOENT if it is no longer retained. */
int eb_before_run(const struct eb_history *history, size_t index,
		  const struct eb_generation **before, struct eb_error *err);

/* Reads what stored format 1 did not record: which generations are states, and their serials. */
int eb_history_examine(const struct eb_ctx *ctx, struct eb_store *store, const struct eb_name *name,
		       struct eb_history *history, struct eb_error *err);
