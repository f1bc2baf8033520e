/* lineage.h - which backups come before which, by no host's clock. No I/O. */
#pragma once
#include "store/format/keys.h"

/* Not sealed, since a restore may lack the key. */
#define EB_AREA_LINEAGE EB_AREA_UPKEEP "lineage"

#define EB_LINEAGE_MAX 64

/* Orders the backups of one store. */
struct eb_backup_position {
	uint64_t era; /* rises when etcd's revisions go back, as after restoring its snapshot */
	int64_t revision;
};

int eb_backup_position_compare(struct eb_backup_position a, struct eb_backup_position b);

/* A store that ours has taken over from, and its last backup at that time. */
struct eb_predecessor {
	uint64_t store;
	struct eb_backup_position last;
};

/* All zeros is a namespace that was never restored. */
struct eb_lineage {
	struct eb_predecessor items[EB_LINEAGE_MAX]; /* oldest first */
	size_t count;
	bool settled; /* a folder of backups has been searched for the last of each */
};

/* NULL if it is not one. */
const struct eb_predecessor *eb_lineage_find(const struct eb_lineage *lineage, uint64_t store);

/* Keeps the later of two positions. A full lineage forgets its oldest store. */
void eb_lineage_add(struct eb_lineage *lineage, struct eb_predecessor predecessor);

void eb_lineage_encode(const struct eb_lineage *lineage, struct eb_buf *out);

/* Unreadable bytes give an empty lineage, with which `latest` refuses rather than guesses. */
void eb_lineage_decode(struct eb_span bytes, struct eb_lineage *lineage);
