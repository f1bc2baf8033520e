#include "cluster/upgrade.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "etcd/release.h"

#define VERSION_FILE "etcd.version"

static bool read_release(const char *folder, const char *name, const char *before,
			 struct eb_release *release)
{
	EB_AUTO_FREE char *path = eb_format("%s/%s", folder, name);
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };

	return eb_file_read(path, EB_MIB, &text, NULL) == 0 &&
	       eb_starts_with(eb_buf_text(&text), before) &&
	       eb_release_parse(eb_buf_text(&text) + strlen(before), release);
}

static bool has_data(const struct eb_plan *plan)
{
	for (size_t i = 0; i < plan->member_count; i++) {
		EB_AUTO_FREE char *log = eb_format("%s/data/member/wal", plan->member_folders[i]);

		if (access(log, F_OK) == 0)
			return true;
	}
	return false;
}

int eb_upgrade_check(const struct eb_plan *plan, const char *version, struct eb_error *err)
{
	struct eb_release last;
	struct eb_release next;

	if (!has_data(plan) || !eb_release_parse(version, &next))
		return 0;

	/* A cluster with no record has its config, which names the version that was last tried.
	 * That may have failed, so going back from it is allowed. */
	bool recorded = read_release(plan->folder, VERSION_FILE, "", &last);

	if (!recorded &&
	    !read_release(plan->member_folders[0], EB_CONFIG_FILE, EB_CONFIG_HEADING, &last))
		return 1;
	if (next.major > last.major || (next.major == last.major && next.minor > last.minor + 1))
		return eb_error_set(
			err, -ENOEXEC,
			"cluster %s last ran etcd %lu.%lu, and etcd %s cannot follow "
			"that; upgrade one minor version at a time: point ETCDBLOB_ETCD at "
			"etcd %lu.%lu and run 'etcdblob cluster up %s'",
			plan->name, last.major, last.minor, version, last.major, last.minor + 1,
			plan->name);
	if (recorded && (next.major < last.major || next.minor < last.minor))
		return eb_error_set(
			err, -ENOEXEC,
			"cluster %s has run etcd %lu.%lu, so etcd %s cannot read its data; "
			"point ETCDBLOB_ETCD at etcd %lu.%lu, or if you have downgraded "
			"the data, remove %s/" VERSION_FILE,
			plan->name, last.major, last.minor, version, last.major, last.minor,
			plan->folder);
	return !recorded || next.minor != last.minor;
}

int eb_upgrade_record(const struct eb_plan *plan, const char *version, struct eb_error *err)
{
	EB_AUTO_FREE char *path = eb_format("%s/" VERSION_FILE, plan->folder);
	EB_AUTO_FREE char *line = eb_format("%s\n", version);
	EB_CLEANUP(eb_buf_clear) struct eb_buf old = { 0 };

	if (eb_file_read(path, EB_KIB, &old, NULL) == 0 && strcmp(eb_buf_text(&old), line) == 0)
		return 0;
	return eb_file_replace(path, eb_span_text(line), 0600, err);
}
