#include "etcd/release.h"

#include <stdlib.h>

#include "base/memory.h"

#define FIRST_MINOR 4
#define SERIES 4

/* For 3.4, 3.5, 3.6 and 3.7, by etcd's changelogs. Support for 3.4 ended with 3.4.45. */
static const unsigned long fixed_in[EB_FLAW_COUNT][SERIES] = {
	[EB_FLAW_LOST_WRITES] = { 0, 3, 0, 0 },
	[EB_FLAW_DEFRAGMENT_SNAPSHOT] = { 38, 23, 5, 0 },
	[EB_FLAW_ALARM_REFUSES_DELETES] = { 20, 7, 0, 0 },
	[EB_FLAW_WATCH_DROPS_DELETION] = { 36, 18, 0, 0 },
	[EB_FLAW_NESTED_TXN_ROLES] = { 44, 30, 11, 0 },
	[EB_FLAW_WATCH_ROLES] = { EB_NEVER_FIXED, 33, 14, 1 },
};

bool eb_release_parse(const char *text, struct eb_release *release)
{
	unsigned long *parts[] = { &release->major, &release->minor, &release->patch };

	for (size_t i = 0; i < EB_COUNT(parts); i++) {
		char *end = NULL;

		*parts[i] = strtoul(text, &end, 10);
		if (end == text || (i + 1 < EB_COUNT(parts) && *end != '.'))
			return false;
		text = end + 1;
	}
	return true;
}

bool eb_release_too_old(struct eb_release release)
{
	return release.major < 3 || (release.major == 3 && release.minor < FIRST_MINOR);
}

unsigned long eb_flaw_fixed_in(enum eb_flaw flaw, struct eb_release release)
{
	if (eb_release_too_old(release))
		return EB_NEVER_FIXED;
	if (release.major > 3 || release.minor >= FIRST_MINOR + SERIES)
		return 0;
	return fixed_in[flaw][release.minor - FIRST_MINOR];
}

bool eb_release_has(struct eb_release release, enum eb_flaw flaw)
{
	return release.patch < eb_flaw_fixed_in(flaw, release);
}
