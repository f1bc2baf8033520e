#include "doctor/doctor.h"

#include "doctor/check.h"

static void check_clear(struct eb_check *check)
{
	eb_namespace_free(check->ns);
	eb_etcd_close(check->etcd);
	eb_tls_clear(&check->tls);
	free(check->members);
}

static void examine_cluster(struct eb_check *check, bool read_only)
{
	if (!eb_check_endpoints(check))
		return;
	eb_check_server_certificates(check);
	eb_check_versions(check);

	bool may_read = eb_check_rights(check, read_only);

	if (may_read) {
		eb_check_limits(check);
		eb_check_namespace(check);
	}
	eb_check_headroom(check);
	if (may_read)
		eb_check_compaction(check);
}

int eb_doctor_examine(const struct eb_ctx *ctx, const struct eb_target *target, bool read_only,
		      struct eb_findings *findings, struct eb_error *err)
{
	EB_CLEANUP(check_clear)
	struct eb_check check = { .ctx = ctx, .target = target, .findings = findings };
	int r = eb_namespace_new(NULL, &target->store, &check.ns, err);

	if (r < 0 || !eb_check_own_certificates(&check))
		return r;
	r = eb_etcd_open(&target->etcd, &check.etcd, err);
	if (r < 0)
		return r;
	check.ns->etcd = check.etcd;
	examine_cluster(&check, read_only);
	return eb_ctx_check(ctx, err);
}
