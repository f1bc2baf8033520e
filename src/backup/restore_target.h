/* restore_target.h - take over a namespace's keys for a restore.
 *
 * R1  Each write compares the revision of the settings that this restore last put. So nothing of
 *     ours lands once another restore has taken over, or once the namespace is in use.
 * R2  The settings are put again between deleting and filling, so a late copy of a delete fails.
 * R3  The store id is this restore's own. It tells a resent put of the settings that it landed.
 */
#pragma once
#include "etcd/client.h"
#include "store/store.h"

/* These take a store whose settings are the new ones, and keep settings.revision up to date. */

/* Leaves a namespace that has its settings and nothing else. With `write` false, only tells
 * whether it would. */
int eb_restore_claim(const struct eb_ctx *ctx, struct eb_store *store, bool write,
		     struct eb_error *err);

/* Deletes all but the settings, and what is leased. */
int eb_restore_empty(const struct eb_ctx *ctx, struct eb_store *store, struct eb_error *err);

int eb_restore_put_settings(const struct eb_ctx *ctx, struct eb_store *store, struct eb_error *err);

/* R1: adds the compare and sends; then waits for the answer. */
struct eb_call *eb_restore_send(const struct eb_ctx *ctx, struct eb_store *store,
				struct eb_txn *txn);
int eb_restore_wait(const struct eb_ctx *ctx, struct eb_store *store, struct eb_call *call,
		    struct eb_error *err);
