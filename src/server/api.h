/* api.h - listings and history, in the command line's JSON. The request's store must be open. */
#pragma once
#include "server/exchange.h"
#include "store/tree/lookup.h"

eb_view eb_api_list;
eb_view eb_api_history;
eb_view eb_api_diff;
eb_view eb_api_rollback; /* and undo */

/* For the pages too. */

/* The id of the directory at a tidy path. */
int eb_find_directory(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		      uint64_t *directory, struct eb_error *err);

/* The path of a directory's entry, which the caller frees; NULL if the user may not see it. */
char *eb_visible_path(const struct eb_grants *grants, const struct eb_store *store,
		      const char *directory, const struct eb_listed *item);

/* Of the request's ?from, ?to and ?values. */
int eb_requested_diff(struct eb_exchange *request, json_t **diff);
