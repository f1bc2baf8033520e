/* What doctor says when etcd keeps its status for root, as only some releases do. The rest is in
 * tests/e2e/test_doctor.py. */
#include "doctor/doctor.h"
#include "etcd/maintenance.h"
#include "tests/integration/rig.h"

static bool sizes_are_hidden;

__typeof__(eb_etcd_status) __wrap_eb_etcd_status;
__typeof__(eb_etcd_metric) __real_eb_etcd_metric, __wrap_eb_etcd_metric;

int __wrap_eb_etcd_status(const struct eb_ctx *ctx, struct eb_etcd *etcd, size_t endpoint,
			  struct eb_etcd_status *status, struct eb_error *err)
{
	(void)ctx;
	(void)etcd;
	(void)endpoint;
	(void)status;
	return eb_error_set(err, -EACCES, "permission denied");
}

int __wrap_eb_etcd_metric(const struct eb_ctx *ctx, struct eb_etcd *etcd, size_t endpoint,
			  const char *name, uint64_t *value, struct eb_error *err)
{
	if (sizes_are_hidden)
		return eb_error_set(err, -ENODATA, "no metrics");
	return __real_eb_etcd_metric(ctx, etcd, endpoint, name, value, err);
}

static void assert_only_finding(const struct eb_findings *findings, const char *check,
				enum eb_grade grade, const char *text)
{
	size_t count = 0;

	for (size_t i = 0; i < findings->count; i++) {
		if (strcmp(findings->items[i].check, check) != 0)
			continue;
		ASSERT_CONTAINS(findings->items[i].message, text);
		ck_assert_int_eq(findings->items[i].grade, grade);
		count++;
	}
	ck_assert_uint_eq(count, 1);
}

static struct eb_findings examine(void)
{
	const struct eb_target target = {
		.etcd.endpoints = etcd_server_endpoints(etcd_fixture),
		.store = { .prefix = "/doctor", .namespace_name = "default" },
	};
	struct eb_findings findings = { 0 };
	struct eb_error err = { 0 };

	ASSERT_OK(eb_doctor_examine(test_ctx, &target, false, &findings, &err), &err);
	ck_assert_uint_eq(eb_findings_count(&findings, EB_GRADE_FAULT), 0);
	assert_only_finding(&findings, "endpoint", EB_GRADE_OK, "tells only root its status");
	assert_only_finding(&findings, "version", EB_GRADE_SKIPPED, "does not tell this user");
	return findings;
}

START_TEST(headroom_comes_from_the_metrics)
{
	sizes_are_hidden = false;
	EB_CLEANUP(eb_findings_clear) struct eb_findings findings = examine();

	assert_only_finding(&findings, "headroom", EB_GRADE_OK, "saves may add");
}
END_TEST

START_TEST(with_no_metrics_no_headroom_is_claimed)
{
	sizes_are_hidden = true;
	EB_CLEANUP(eb_findings_clear) struct eb_findings findings = examine();

	assert_only_finding(&findings, "headroom", EB_GRADE_WARNING,
			    "does not tell this user its size");
}
END_TEST

RIG_SUITE("doctor", headroom_comes_from_the_metrics, with_no_metrics_no_headroom_is_claimed)
