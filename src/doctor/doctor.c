#include "doctor/doctor.h"

#include <errno.h>

#include "doctor/check.h"

static void exam_clear(struct eb_exam *exam)
{
	eb_namespace_free(exam->ns);
	eb_etcd_close(exam->etcd);
	eb_tls_clear(&exam->tls);
	free(exam->members);
}

static void examine_cluster(struct eb_exam *exam, bool read_only)
{
	if (!eb_exam_endpoints(exam))
		return;
	eb_exam_server_certificates(exam);
	eb_exam_versions(exam);

	bool may_read = eb_exam_rights(exam, read_only);

	if (may_read) {
		eb_exam_limits(exam);
		eb_exam_namespace(exam);
	}
	eb_exam_headroom(exam);
	if (may_read)
		eb_exam_compaction(exam);
}

int eb_doctor_examine(const struct eb_ctx *ctx, const struct eb_target *target, bool read_only,
		      struct eb_findings *findings, struct eb_error *err)
{
	EB_CLEANUP(exam_clear)
	struct eb_exam exam = { .ctx = ctx, .target = target, .findings = findings };
	int r = eb_namespace_new(NULL, &target->store, &exam.ns, err);

	if (r < 0 || !eb_exam_own_certificates(&exam))
		return r;
	r = eb_etcd_open(&target->etcd, &exam.etcd, err);
	if (r < 0)
		return r;
	exam.ns->etcd = exam.etcd;
	examine_cluster(&exam, read_only);
	return eb_ctx_check(ctx, err);
}
