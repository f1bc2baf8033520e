/* readdir.h - read a directory a page at a time, handing the kernel each name's attributes too, so
 * that `ls -l` needs no further call to etcd.
 *
 * The order is ".", "..", the unpublished names as they were at the start, then the store's.
 * An offset counts names. One that lies before what is still in memory starts the listing anew.
 */
#pragma once
#include "fuse/core/request.h"

struct eb_listing;

int eb_listing_open(struct eb_task *task, struct eb_node *directory, struct eb_listing **out);

/* Fills `out` with names from `offset` on, and returns how many bytes that took. With `plus`, the
 * kernel gets a reference to each node. It asks for one listing from one thread at a time. */
ssize_t eb_listing_read(struct eb_task *task, struct eb_listing *listing, uint64_t offset,
			bool plus, char *out, size_t size);

void eb_listing_close(struct eb_fs *fs, struct eb_listing *listing);

/* Those whose release the kernel never sent. */
void eb_listings_close_all(struct eb_fs *fs);
