/* release.h - the flaws of etcd that matter to us, and the releases that fix them. No I/O. */
#pragma once
#include <limits.h>
#include <stdbool.h>

struct eb_release {
	unsigned long major;
	unsigned long minor;
	unsigned long patch;
};

enum eb_flaw {
	EB_FLAW_LOST_WRITES,
	EB_FLAW_DEFRAGMENT_SNAPSHOT, /* both replace the member's file, and may do so at once */
	EB_FLAW_ALARM_REFUSES_DELETES,
	EB_FLAW_WATCH_DROPS_DELETION,
	EB_FLAW_NESTED_TXN_ROLES,
	EB_FLAW_WATCH_ROLES,
	EB_FLAW_COUNT,
};

#define EB_NEVER_FIXED ULONG_MAX

bool eb_release_parse(const char *text, struct eb_release *release);

/* Older than 3.4. */
bool eb_release_too_old(struct eb_release release);

/* The patch release of the same series that fixes the flaw; 0 if the series never had it. */
unsigned long eb_flaw_fixed_in(enum eb_flaw flaw, struct eb_release release);
bool eb_release_has(struct eb_release release, enum eb_flaw flaw);
