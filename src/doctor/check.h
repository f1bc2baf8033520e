/* check.h - one run of the checks, for src/doctor alone. */
#pragma once
#include "doctor/doctor.h"
#include "etcd/maintenance.h"
#include "etcd/tls.h"

struct eb_check {
	const struct eb_ctx *ctx;
	const struct eb_target *target;
	struct eb_findings *findings;
	struct eb_namespace *ns; /* never opened */
	struct eb_tls tls;
	struct eb_etcd *etcd;
	struct eb_etcd_status *members; /* of the endpoints that told their status */
	size_t member_count;
};

/* In the order that they run. One that returns false has found that the rest cannot work. */
bool eb_check_own_certificates(struct eb_check *check);
bool eb_check_endpoints(struct eb_check *check);
void eb_check_server_certificates(struct eb_check *check);
void eb_check_versions(struct eb_check *check);
bool eb_check_rights(struct eb_check *check, bool read_only);
void eb_check_limits(struct eb_check *check);
void eb_check_namespace(struct eb_check *check);
void eb_check_headroom(struct eb_check *check);
void eb_check_compaction(struct eb_check *check);
