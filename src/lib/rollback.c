/* rollback.c - bring back an earlier generation. */
#include "store/rollback.h"

#include "lib/internal.h"

static int roll_back(struct eb_blob_store *store, struct eb_rollback request, unsigned flags,
		     uint64_t *generation)
{
	struct eb_rollback_result result = { 0 };
	struct eb_error err = { 0 };
	int r = eb_lib_enter_path(store, request.path, true, &err);

	request.exact = (flags & EB_BLOB_EXACT) != 0;
	if (r == 0)
		r = eb_lib_check_flags(flags, EB_BLOB_EXACT, &err);
	if (r == 0 && !request.undo && request.to.number == 0)
		r = eb_error_set(&err, -EINVAL, "give a generation that eb_blob_history() lists");
	if (r == 0)
		r = eb_rollback(EB_BACKGROUND, store->store, &request, &result, &err);
	if (r == 0 && generation)
		*generation = result.entry.generation.number;
	if (r == 0)
		eb_store_upkeep(EB_BACKGROUND, store->store);
	eb_entry_clear(&result.entry);
	return eb_lib_leave(r, request.path, &err);
}

int eb_blob_rollback(struct eb_blob_store *store, const char *path, uint64_t to_generation,
		     unsigned flags, uint64_t *generation)
{
	return roll_back(store, (struct eb_rollback){ .path = path, .to.number = to_generation },
			 flags, generation);
}

int eb_blob_undo(struct eb_blob_store *store, const char *path, unsigned flags,
		 uint64_t *generation)
{
	return roll_back(store, (struct eb_rollback){ .path = path, .undo = true }, flags,
			 generation);
}
