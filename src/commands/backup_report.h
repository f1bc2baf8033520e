/* backup_report.h - what the backup commands print, as text or as JSON. */
#pragma once
#include "backup/load.h"
#include "backup/save.h"
#include "backup/status.h"
#include "cli/output.h"

void eb_show_saved_backup(const struct eb_backup_result *result, bool json);
void eb_show_backups(const struct eb_backend *backend, const struct eb_backup_list *list,
		     bool json);

/* `restored_to` is a namespace, or NULL if the backup was only checked. */
void eb_show_loaded_backup(const struct eb_backup_load *load, const char *restored_to, bool json);

void eb_show_backup_status(const struct eb_backup_status *status, enum eb_backup_health health,
			   bool json);

#define EB_BACKUP_STATUS_HEADINGS "NAMESPACE\tSTATE\tLAST SUCCESS\t>SIZE\t>INTERVAL"

/* The same for one namespace among several. Returns why it is not well, or 0. */
int eb_add_backup_status(const char *namespace_name, const struct eb_backup_status *status,
			 enum eb_backup_health health, json_t *item, struct eb_table *table,
			 struct eb_error *err);
