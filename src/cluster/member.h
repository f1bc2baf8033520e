/* member.h - one member's inputs (its config and certificates), and its process. */
#pragma once
#include "cluster/network.h"
#include "cluster/plan.h"
#include "cluster/process.h"

/* What the members of a cluster are made from. */
struct eb_cluster_spec {
	struct eb_plan plan;
	struct eb_program program;
	struct eb_reach reach; /* empty for "local" */
	bool snapshot_at_once; /* see upgrade.h */
};

/* Brings each member's config and certificates, and the client's, in line with the spec.
 * Files that are right already are not touched. */
int eb_members_prepare(const struct eb_cluster_spec *spec, bool renew, struct eb_error *err);

/* True unless its inputs have the checksums that they had when it was last started. */
bool eb_member_changed(const struct eb_plan *plan, size_t member);

int eb_member_start(const struct eb_cluster_spec *spec, size_t member, pid_t *child,
		    struct eb_error *err);
