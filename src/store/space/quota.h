/* quota.h - how full the cluster is. Safe from any thread.
 *
 * etcd raises its alarm when any member's file reaches the quota. Freed pages are reused while the
 * file keeps its size, so a large file alone is no danger. Saves therefore stop a wide reserve
 * short of the quota by the bytes in use, and half that reserve short by the file. The reserve
 * absorbs what the figures do not show yet, and is left to the cluster's other clients.
 */
#pragma once
#include "store/space/usage.h"

#define EB_DEFAULT_QUOTA (2 * (uint64_t)EB_GIB)

/* What is slow to learn: it takes a call to every member, and before etcd 3.6 an HTTP request. */
struct eb_members {
	int64_t time_ns; /* since 1970; 0: never learned */
	uint64_t quota;	 /* the smallest; 0: no member tells */
	uint64_t largest_file;
	uint64_t in_use; /* of the member in use, at that time */
};

uint64_t eb_room_reserve(uint64_t quota);
uint64_t eb_room_headroom(uint64_t quota, uint64_t file_size, uint64_t in_use);

/* What the headroom would be if the file held no free page. */
uint64_t eb_room_headroom_defragmented(const struct eb_room *room);

/* Normally one Status call: what was learned of the members serves for a minute, also for this
 * user's other processes. `thorough` asks them all again. */
int eb_room_read(const struct eb_ctx *ctx, struct eb_store *store, bool thorough,
		 struct eb_room *room, struct eb_error *err);

/* Whether a small record can be put without raising the alarm. False if etcd does not answer. */
bool eb_room_for_record(const struct eb_ctx *ctx, struct eb_store *store);
