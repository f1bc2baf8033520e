/* permissions.h - who may read a generation that is no longer current. No I/O. */
#pragma once
#include "store/format/types.h"

/* A mode of 0 stands for unknown; any other has the file's type. */
struct eb_permissions {
	uint32_t mode;
	uint32_t uid;
	uint32_t gid;
};

/* Of the file that has the name, or else of the last that had it. */
struct eb_permissions eb_permissions_of_file(const struct eb_entry *entry,
					     const struct eb_history *history);

/* Of one of its generations, when that was last current. Stored format 1 did not record them. */
struct eb_permissions eb_permissions_of_generation(const struct eb_entry *entry,
						   const struct eb_history *history,
						   const struct eb_generation *generation);

/* Read-only, and admitting nobody whom either refuses. Where one mode cannot say who that is, it
 * admits fewer. */
struct eb_permissions eb_permissions_common(struct eb_permissions a, struct eb_permissions b);

/* For a file that gets an old generation's bytes back: its own permissions, unless they would let
 * in someone whom the generation's did not. If those are unknown, only its owner keeps any. */
struct eb_permissions eb_permissions_for_rollback(struct eb_permissions file,
						  struct eb_permissions old);
