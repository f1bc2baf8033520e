/* garbage_hint.h - keep count of what may have become garbage, to know when collecting is worth it.
 */
#pragma once
#include "store/txn/mutate.h"

/* A plan drops generations that may free about this many bytes. At most once per plan. Adds no
 * put to a transaction that has none. */
void eb_retire(struct eb_mutation *plan, uint64_t bytes);
