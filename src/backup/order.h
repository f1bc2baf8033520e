/* order.h - put a folder's backups in the order in which they were made.
 *
 * The date in a name is one host's opinion. Within a store, the position in each header decides.
 * Between stores, only a restore gives an order: see lineage.h.
 */
#pragma once
#include "backup/backend.h"

/* Lists one store's backups, newest first, with what their headers say. One whose header is
 * damaged or too new keeps the place that its date gives it. Clear the list either way. */
int eb_backups_of_store(struct eb_backend *backend, uint64_t store, struct eb_backup_list *list,
			struct eb_error *err);

/* The same for only the last few by date, so that the cost does not grow with the folder. */
int eb_recent_backups_of_store(struct eb_backend *backend, uint64_t store,
			       struct eb_backup_list *list, struct eb_error *err);

/* Puts each store's backups in order, within the places that they have in a list by date. */
int eb_backups_order(struct eb_backend *backend, struct eb_backup_list *list, struct eb_error *err);

/* Adds the last backup of each store of this name that is in the lineage or descends from it. */
int eb_lineage_settle(struct eb_backend *backend, const char *namespace_name,
		      struct eb_lineage *lineage, struct eb_error *err);

/* The newest backup of a namespace, through its restores. Refuses to choose between namesakes, or
 * between a restored copy and an original that was backed up afterwards. */
int eb_backup_find_latest(struct eb_backend *backend, const char *namespace_name,
			  struct eb_backup_name *name, struct eb_error *err);
