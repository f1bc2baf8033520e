/* damage.h - mark damaged chunks in etcd, so that the next save of their bytes stores them again.
 * Safe from any thread. */
#pragma once
#include "base/map.h"
#include "store/txn/mutate.h"

/* Takes a set of chunk ids, and returns whether all now have a mark. A store that was opened
 * read-only marks too. Marks take only room that a save could have, and none is written twice. */
bool eb_damage_mark(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_map *ids);
