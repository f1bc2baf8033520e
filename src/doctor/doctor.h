/* doctor.h - find what is wrong between this host and its etcd. Writes nothing to etcd. */
#pragma once
#include "config/target.h"

enum eb_grade {
	EB_GRADE_OK,
	EB_GRADE_SKIPPED, /* could not be checked */
	EB_GRADE_WARNING, /* works today */
	EB_GRADE_FAULT,
};

struct eb_finding {
	const char *check; /* such as "endpoint"; scripts depend on these names */
	enum eb_grade grade;
	char *message;
	char *remedy; /* NULL only below EB_GRADE_WARNING */
};

/* All zeros is an empty list. */
struct eb_findings {
	struct eb_finding *items;
	size_t count;
};

void eb_findings_clear(struct eb_findings *findings);
size_t eb_findings_count(const struct eb_findings *findings, enum eb_grade grade);

/* The text is "message" or, like our errors, "message; remedy". */
void eb_findings_add(struct eb_findings *findings, const char *check, enum eb_grade grade,
		     const char *format, ...) EB_PRINTF(4, 5);

/* Adds the findings on certificates, endpoints, versions, rights, limits, the namespace, headroom
 * and compaction. With `read_only`, the right to write is not asked for. Fails only if the target
 * is malformed (-EINVAL) or the thread is interrupted. */
int eb_doctor_examine(const struct eb_ctx *ctx, const struct eb_target *target, bool read_only,
		      struct eb_findings *findings, struct eb_error *err);

/* Adds the finding on one release of etcd, such as "3.5.16". */
void eb_doctor_grade_version(const char *version, struct eb_findings *findings);
