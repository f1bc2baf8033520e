/* restore_target.h - take over a namespace's keys for a restore.
 *
 * R1  Each write compares the revision of the settings that this restore last put. So nothing of
 *     ours lands once another restore has taken over, or once the namespace is in use.
 * R2  The settings are put again between deleting and filling, so a late copy of a delete fails.
 * R3  The store id is this restore's own. It tells a resent put of the settings that it landed.
 */
#pragma once
#include "store/space/space.h"

struct eb_restore_target {
	const struct eb_ctx *ctx;
	struct eb_namespace *ns; /* never opened, so values pass as they are stored */
	struct eb_space *space;
	struct eb_settings settings; /* the new ones; each put keeps the revision up to date */
	struct eb_txn batch;	     /* not sent yet */
	struct eb_call *call;	     /* the batch before, or NULL */
};

/* Sends nothing. Clear the target either way. */
int eb_restore_target_init(const struct eb_ctx *ctx, struct eb_restore_target *target,
			   struct eb_etcd *etcd, const struct eb_store_config *config,
			   struct eb_error *err);
void eb_restore_target_clear(struct eb_restore_target *target);

/* Leaves a namespace that has its settings and nothing else. With `write` false, only tells
 * whether it would. */
int eb_restore_claim(struct eb_restore_target *target, bool write, struct eb_error *err);

/* Deletes all but the settings, and what is leased. */
int eb_restore_empty(struct eb_restore_target *target, struct eb_error *err);

int eb_restore_put_settings(struct eb_restore_target *target, struct eb_error *err);

/* R1: adds the compare to the batch and sends it. Wait for each before sending the next. */
void eb_restore_send(struct eb_restore_target *target);
int eb_restore_wait(struct eb_restore_target *target, struct eb_error *err);
