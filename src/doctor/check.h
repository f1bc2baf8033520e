/* check.h - one run of the checks, for src/doctor alone. */
#pragma once
#include "doctor/doctor.h"
#include "etcd/maintenance.h"
#include "etcd/tls.h"
#include "store/namespace/namespace.h"

struct eb_exam {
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
bool eb_exam_own_certificates(struct eb_exam *exam);
bool eb_exam_endpoints(struct eb_exam *exam);
void eb_exam_server_certificates(struct eb_exam *exam);
void eb_exam_versions(struct eb_exam *exam);
bool eb_exam_rights(struct eb_exam *exam, bool read_only);
void eb_exam_limits(struct eb_exam *exam);
void eb_exam_namespace(struct eb_exam *exam);
void eb_exam_headroom(struct eb_exam *exam);
void eb_exam_compaction(struct eb_exam *exam);
