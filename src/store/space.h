/* space.h - keep clear of etcd's quota, and of the namespace's limit. Safe from any thread. */
#pragma once
#include "store/store.h"

/* Asks leave to send this many more bytes of chunks, and counts them. Waits to honour the write
 * rate, or while etcd's size catches up. -ENOSPC says what frees space. Nearly always answers from
 * memory. With 0 bytes it never waits, and only tells whether a save is sure to be refused. */
int eb_space_admit(struct eb_store *store, size_t bytes, struct eb_error *err);
