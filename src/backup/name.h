/* name.h - a backup's name says whose it is and when it was made, so a listing tells all that
 * retention needs: NAMESPACE-20260131T235959.999Z-STORE.ebk */
#pragma once
#include "store/store.h"

struct eb_backup_id {
	char namespace_name[EB_NAMESPACE_MAX + 1];
	int64_t time_ns; /* a name holds whole milliseconds */
	uint64_t store;
};

struct eb_backup_name {
	char text[EB_NAMESPACE_MAX + 48];
};

/* Tells a namespace from a namesake, from one restored from its backup, and from its twin in a
 * cluster that was cloned from etcd's snapshot. */
uint64_t eb_backup_store_of(struct eb_store *store);

struct eb_backup_name eb_backup_name(const struct eb_backup_id *id);

/* True only for what eb_backup_name() gives. */
bool eb_backup_name_parse(const char *text, struct eb_backup_id *id);
