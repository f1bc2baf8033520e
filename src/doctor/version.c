/* version.c - what each member's release of etcd means for us. */
#include <string.h>

#include "doctor/check.h"
#include "etcd/release.h"

static const char *const effects_of[EB_FLAW_COUNT] = {
	[EB_FLAW_LOST_WRITES] = "can lose committed writes when a member crashes",
	[EB_FLAW_DEFRAGMENT_SNAPSHOT] =
		"can corrupt a member that is defragmented as it catches up",
	[EB_FLAW_ALARM_REFUSES_DELETES] = "refuses gc and rm --purge while its space alarm is up",
	[EB_FLAW_WATCH_DROPS_DELETION] = "can drop a deletion from a watch during a compaction",
	[EB_FLAW_NESTED_TXN_ROLES] = "lets a user get past its role with nested transactions",
	[EB_FLAW_WATCH_ROLES] = "lets a watch read past its role",
};

/* The first with none of the flaws, in this series or the nearest later one. */
static struct eb_release sound_release(struct eb_release release)
{
	for (;; release.minor++) {
		release.patch = 0;
		for (enum eb_flaw flaw = 0; flaw < EB_FLAW_COUNT; flaw++)
			release.patch = EB_MAX(release.patch, eb_flaw_fixed_in(flaw, release));
		if (release.patch != EB_NEVER_FIXED)
			return release;
	}
}

static void grade_flaws(const char *version, struct eb_release release,
			struct eb_findings *findings)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf effects = { 0 };
	struct eb_release sound = sound_release(release);

	for (enum eb_flaw flaw = 0; flaw < EB_FLAW_COUNT; flaw++)
		if (eb_release_has(release, flaw))
			eb_buf_printf(&effects, "%s%s", effects.size ? ", and " : "",
				      effects_of[flaw]);
	if (effects.size == 0)
		eb_findings_add(findings, "version", EB_GRADE_OK,
				"etcd %s has no flaw that we know of", version);
	else
		eb_findings_add(findings, "version",
				eb_release_has(release, EB_FLAW_LOST_WRITES) ? EB_GRADE_FAULT
									     : EB_GRADE_WARNING,
				"etcd %s %s; upgrade to 3.%lu.%lu or a later 3.%lu", version,
				eb_buf_text(&effects), sound.minor, sound.patch, sound.minor);
}

void eb_doctor_grade_version(const char *version, struct eb_findings *findings)
{
	struct eb_release oldest = sound_release((struct eb_release){ .major = 3 });
	struct eb_release release;

	if (!eb_release_parse(version, &release))
		eb_findings_add(
			findings, "version", EB_GRADE_WARNING,
			"'%s' is no release of etcd; check that this server is one, 3.4 or later",
			version);
	else if (eb_release_too_old(release))
		eb_findings_add(findings, "version", EB_GRADE_FAULT,
				"etcd %s is older than 3.4, and too old; upgrade to 3.%lu.%lu",
				version, oldest.minor, oldest.patch);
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
