/* retention.h - which generations a history keeps. Pure decisions, with no I/O. */
#pragma once
#include "store/format/types.h"

/* Of the saves of one open handle, this many stay. */
#define EB_SERIES_KEPT 3

/* A file that is renamed over another this soon after its only save was a temporary. */
#define EB_TEMPORARY_NS (60 * INT64_C(1000000000))

/* How long a name that was unlinked or renamed away on a mount is expected back. */
#define EB_RETURN_GRACE_MS 10000

/* Gives `generation` the name's next number, and adds a copy as the current one. Returns about
 * how many stored bytes the generations that it dropped may free. */
uint64_t eb_history_add(struct eb_history *history, struct eb_generation *generation,
			uint32_t keep);

/* The name has lost this entry. */
void eb_history_vacate(struct eb_history *history, const struct eb_entry *entry, int64_t now_ns);

/* Forgets the generations of a file that is being renamed over another, if it was a temporary.
 * Those of earlier files of its name stay. */
void eb_history_forget_temporary(struct eb_history *history, const struct eb_entry *entry,
				 int64_t now_ns);

/* When a removed name's history may go. INT64_MAX while a file has the name. */
int64_t eb_history_expiry_ns(const struct eb_history *history, int64_t keep_removed_ms);
