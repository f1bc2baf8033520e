/* holds.h - one name's holds, as `stat` and `hold ls` show them. */
#pragma once
#include "cli/output.h"
#include "store/hold/hold.h"
#include "store/store.h"

struct eb_shown_hold {
	char *path;	   /* of the file at the other end */
	const char *state; /* of that file: "present", "awaited", "gone" or "damaged" */
	struct eb_attribution added;
};

struct eb_shown_holds {
	struct eb_holds holds;
	struct eb_shown_hold *holders; /* as many as `holds` has of each */
	struct eb_shown_hold *needs;
};

/* Clear it either way. */
int eb_shown_holds_read(struct eb_store *store, const struct eb_name *name,
			struct eb_shown_holds *shown, struct eb_error *err);
void eb_shown_holds_clear(struct eb_shown_holds *shown);

/* Adds the fields `holders`, `needs` and `pending_deletion`. */
void eb_json_holds(json_t *object, const struct eb_shown_holds *shown);

/* Adds rows to a table of two columns. */
void eb_table_holds(struct eb_table *table, const struct eb_shown_holds *shown);

/* "pending since TIME, by AUTHOR", or NULL. The caller frees it. */
char *eb_pending_text(const struct eb_holds *holds);

/* The path, and the file's state unless it is present. The caller frees it. */
char *eb_shown_hold_text(const struct eb_shown_hold *hold);
