/* garbage_hint.h - count what may have become garbage, to know when collecting is worth it. */
#pragma once
#include "store/txn/mutate.h"

/* A mutation drops generations that may free about this many bytes. At most once per mutation. Adds
 * no put to a transaction that has none. */
void eb_hint_garbage(struct eb_mutation *mutation, uint64_t bytes);
