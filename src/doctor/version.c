/* version.c - releases of etcd with flaws that matter to us. */
#include <string.h>

#include "doctor/check.h"

struct release {
	unsigned long major;
	unsigned long minor;
	unsigned long patch;
};

#define FIRST_MINOR 4
#define SERIES 3

/* The worst come first. */
static const struct flaw {
	enum eb_grade grade;
	const char *effect;
	unsigned long fixed_in[SERIES]; /* the patch release of 3.4, 3.5 and 3.6; 0: never had it */
} flaws[] = {
	{ EB_GRADE_FAULT, "can lose committed writes when a member crashes", { 0, 3, 0 } },
	{ EB_GRADE_WARNING, "refuses gc and rm --purge while its space alarm is up", { 20, 7, 0 } },
	{ EB_GRADE_WARNING, "can drop a deletion from a watch during a compaction", { 36, 18, 0 } },
	{ EB_GRADE_WARNING,
	  "lets a user get past its role with nested transactions",
	  { 42, 28, 9 } },
};

static bool parse_release(const char *text, struct release *release)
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

static void grade_flaws(const char *version, struct release release, struct eb_findings *findings)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf effects = { 0 };
	unsigned long series = release.major == 3 ? release.minor - FIRST_MINOR : SERIES;
	enum eb_grade grade = EB_GRADE_OK;
	unsigned long sound = 0;

	for (size_t i = 0; series < SERIES && i < EB_COUNT(flaws); i++) {
		if (release.patch >= flaws[i].fixed_in[series])
			continue;
		eb_buf_printf(&effects, "%s%s", effects.size ? ", and " : "", flaws[i].effect);
		grade = EB_MAX(grade, flaws[i].grade);
		sound = EB_MAX(sound, flaws[i].fixed_in[series]);
	}
	if (grade == EB_GRADE_OK)
		eb_findings_add(findings, "version", grade, "etcd %s has no flaw that we know of",
				version);
	else
		eb_findings_add(findings, "version", grade,
				"etcd %s %s; upgrade to 3.%lu.%lu or later", version,
				eb_buf_text(&effects), release.minor, sound);
}

void eb_doctor_grade_version(const char *version, struct eb_findings *findings)
{
	struct release release;

	if (!parse_release(version, &release))
		eb_findings_add(
			findings, "version", EB_GRADE_WARNING,
			"'%s' is no release of etcd; check that this server is one, 3.4 or later",
			version);
	else if (release.major < 3 || (release.major == 3 && release.minor < FIRST_MINOR))
		eb_findings_add(findings, "version", EB_GRADE_FAULT,
				"etcd %s is too old; upgrade to 3.4 or later", version);
	else
		grade_flaws(version, release, findings);
}

void eb_check_versions(struct eb_check *check)
{
	if (check->member_count == 0)
		eb_findings_add(check->findings, "version", EB_GRADE_SKIPPED,
				"etcd does not tell this user; run again with --user root");
	for (size_t i = 0; i < check->member_count; i++) {
		size_t first = 0;

		while (strcmp(check->members[first].version, check->members[i].version) != 0)
			first++;
		if (first == i)
			eb_doctor_grade_version(check->members[i].version, check->findings);
	}
}
