#include <linux/capability.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/cli.h"
#include "cli/output.h"
#include "doctor/doctor.h"
#include "fuse/host/mountpoint.h"

#define DEFAULT_TIMEOUT_MS 5000

static const char *const grades[] = {
	[EB_GRADE_OK] = "ok",
	[EB_GRADE_SKIPPED] = "skipped",
	[EB_GRADE_WARNING] = "warning",
	[EB_GRADE_FAULT] = "fault",
};

static void examine_fuse(struct eb_findings *findings)
{
	EB_AUTO_FREE char *helper = eb_find_program("fusermount3");
	struct eb_error err = { 0 };

	if (eb_mountpoint_check_device(&err) < 0)
		eb_findings_add(findings, "fuse", EB_GRADE_FAULT, "%s",
				eb_error_message(&err).text);
	else if (prctl(PR_CAPBSET_READ, CAP_SYS_ADMIN) == 0) /* fusermount3 cannot gain it either */
		eb_findings_add(findings, "fuse", EB_GRADE_FAULT,
				"no process here may mount, as CAP_SYS_ADMIN is withheld; give the "
				"container "
				"--cap-add SYS_ADMIN, or use put and get, which need no FUSE");
	else if (!helper && geteuid() != 0)
		eb_findings_add(
			findings, "fuse", EB_GRADE_FAULT,
			"only root can mount without fusermount3; install the package fuse3");
	else
		eb_findings_add(findings, "fuse", EB_GRADE_OK, "this user may use /dev/fuse");
}

static void print_json(const struct eb_findings *findings)
{
	EB_AUTO(json_decref) json_t *report = json_object();

	eb_json_number(report, "faults", eb_findings_count(findings, EB_GRADE_FAULT));
	eb_json_number(report, "warnings", eb_findings_count(findings, EB_GRADE_WARNING));
	json_t *list = eb_json_array(report, "findings");
	for (size_t i = 0; i < findings->count; i++) {
		const struct eb_finding *finding = &findings->items[i];
		json_t *object = eb_json_append(list);

		eb_json_text(object, "check", finding->check);
		eb_json_text(object, "status", grades[finding->grade]);
		eb_json_text(object, "message", finding->message);
		eb_json_text(object, "remedy", finding->remedy);
	}
	eb_json_print(report);
}

static void print_table(const struct eb_findings *findings)
{
	EB_CLEANUP(eb_table_clear) struct eb_table table = eb_table_new("STATUS\tCHECK\tFINDING");

	for (size_t i = 0; i < findings->count; i++) {
		const struct eb_finding *finding = &findings->items[i];

		EB_TABLE_ROW(&table, grades[finding->grade], finding->check, finding->message);
		if (finding->remedy) {
			eb_table_cell(&table, "%s", "");
			eb_table_cell(&table, "%s", "");
			eb_table_cell(&table, "-> %s", finding->remedy);
		}
	}
	eb_table_print(&table);
}

static int run_doctor(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_findings_clear) struct eb_findings findings = { 0 };
	struct eb_target *target = NULL;
	int r = eb_cli_target(cli, &target, err);

	if (r < 0)
		return r;
	if (target->etcd.timeout_ms == 0)
		target->etcd.timeout_ms = DEFAULT_TIMEOUT_MS;
	if (!eb_cli_has(cli, "no-mount"))
		examine_fuse(&findings);
	r = eb_doctor_examine(eb_cli_ctx, target, eb_cli_has(cli, "read-only"), &findings, err);
	if (r < 0)
		return r;
	if (eb_cli_has(cli, "json"))
		print_json(&findings);
	else
		print_table(&findings);
	return eb_findings_count(&findings, EB_GRADE_FAULT) > 0 ? EB_EXIT_FAILED : 0;
}

const struct eb_command eb_cmd_doctor[] = {
	{
		.name = "doctor",
		.summary = "Check this host and its etcd, and say what to mend",
		.description =
			"Checks FUSE, certificates, each endpoint, etcd's version and limits, "
			"this user's rights, the namespace and its key, headroom and compaction. "
			"It changes nothing in etcd, and waits 5s for an answer unless --timeout "
			"is set.\n"
			"Each fault and warning comes with its remedy. The exit status is 1 if "
			"there is a fault; warnings leave it 0.",
		.options = EB_OPTIONS(
			{ "no-mount", 0, NULL, "Leave out FUSE: this host mounts nothing",
			  EB_PLAIN },
			{ "read-only", 0, NULL, "Do not expect the right to write", EB_PLAIN }),
		.examples =
			EB_EXAMPLES({ "doctor --context prod", "Check before the first mount" },
				    { "doctor --no-mount --json", "Check from a monitoring job" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_doctor,
	},
	{ 0 },
};
