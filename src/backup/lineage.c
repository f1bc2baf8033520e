#include "backup/lineage.h"

#include <string.h>

#include "proto/backup.pb-c.h"
#include "store/format/protobuf.h"

#define RECORD_BYTES_MAX (16 * EB_KIB)

int eb_backup_position_compare(struct eb_backup_position a, struct eb_backup_position b)
{
	if (a.era != b.era)
		return a.era < b.era ? -1 : 1;
	return (a.revision > b.revision) - (a.revision < b.revision);
}

const struct eb_predecessor *eb_lineage_find(const struct eb_lineage *lineage, uint64_t store)
{
	for (size_t i = 0; i < lineage->count; i++)
		if (lineage->items[i].store == store)
			return &lineage->items[i];
	return NULL;
}

void eb_lineage_add(struct eb_lineage *lineage, struct eb_predecessor predecessor)
{
	const struct eb_predecessor *known = eb_lineage_find(lineage, predecessor.store);

	if (known) {
		if (eb_backup_position_compare(predecessor.last, known->last) > 0)
			lineage->items[known - lineage->items] = predecessor;
		return;
	}
	if (lineage->count == EB_LINEAGE_MAX)
		memmove(lineage->items, lineage->items + 1, --lineage->count * sizeof(predecessor));
	lineage->items[lineage->count++] = predecessor;
}

void eb_lineage_encode(const struct eb_lineage *lineage, struct eb_buf *out)
{
	Etcdblob__BackupLineage message = ETCDBLOB__BACKUP_LINEAGE__INIT;
	Etcdblob__BackupPredecessor items[EB_LINEAGE_MAX];
	Etcdblob__BackupPredecessor *list[EB_LINEAGE_MAX];

	for (size_t i = 0; i < lineage->count; i++) {
		list[i] = &items[i];
		etcdblob__backup_predecessor__init(list[i]);
		items[i].store = lineage->items[i].store;
		items[i].era = lineage->items[i].last.era;
		items[i].revision = lineage->items[i].last.revision;
	}
	message.predecessors = list;
	message.n_predecessors = lineage->count;
	message.settled = lineage->settled;
	eb_message_pack(&message.base, out);
}

void eb_lineage_decode(struct eb_span bytes, struct eb_lineage *lineage)
{
	EB_AUTO_MESSAGE Etcdblob__BackupLineage *message =
		eb_message_unpack(&etcdblob__backup_lineage__descriptor, bytes, RECORD_BYTES_MAX);

	*lineage = (struct eb_lineage){ .settled = message && message->settled };
	for (size_t i = 0; message && i < message->n_predecessors; i++) {
		const Etcdblob__BackupPredecessor *item = message->predecessors[i];

		eb_lineage_add(lineage, (struct eb_predecessor){ item->store,
								 { item->era, item->revision } });
	}
}
