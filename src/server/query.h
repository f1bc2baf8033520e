/* query.h - the parameters of a request. */
#pragma once
#include <microhttpd.h>

#include "store/format/tags.h"

enum eb_parameter {
	EB_PARAMETER_ID,
	EB_PARAMETER_GENERATION,
	EB_PARAMETER_AT,
	EB_PARAMETER_HISTORY,
	EB_PARAMETER_DIFF,
	EB_PARAMETER_FROM,
	EB_PARAMETER_TO,
	EB_PARAMETER_VALUES,
	EB_PARAMETER_ROLLBACK,
	EB_PARAMETER_UNDO,
	EB_PARAMETER_EXACT,
	EB_PARAMETER_MESSAGE,
	EB_PARAMETER_COUNT,
};

/* Decoded values, each NULL if it was not given. A flag that is set is not NULL. */
struct eb_query {
	char *of[EB_PARAMETER_COUNT];
};

/* What the request's method and address leave open. */
enum eb_query_use {
	EB_QUERY_OTHER,
	EB_QUERY_READ,
	EB_QUERY_SAVE,
};

/* -EINVAL for a parameter that is unknown, repeated or out of place. Clear the query either way. */
int eb_query_read(struct MHD_Connection *connection, enum eb_query_use use, struct eb_query *query,
		  struct eb_error *err);
void eb_query_clear(struct eb_query *query);

/* "history", "diff", "rollback" or "undo"; NULL for a plain request. */
const char *eb_query_action(const struct eb_query *query);

/* From ?generation, ?rollback or ?at; all zeros if there is none. Borrows from the query. */
int eb_query_generation(const struct eb_query *query, struct eb_generation_ref *ref,
			struct eb_error *err);
