/* rekey.h - give an encrypted namespace a new key file and data key, while it is in use.
 *
 * K1  One change of the settings adds the data key, and wraps the ring under the new key file.
 *     Whatever stores a sealed value compares the settings, so none is stored under an older key
 *     from then on.
 * K2  So one walk over the namespace finds all that are left. Each is sealed anew in place, under a
 *     compare of its revision.
 * K3  Only then are the older keys revoked. Each value names its key, so a walk that was cut short
 *     needs no record of how far it came.
 */
#pragma once
#include "store/store.h"

struct eb_rekey_options {
	const char *new_key_file;
	bool compact; /* etcd may be compacted to make room, as a private one always may */

	/* In bytes of chunks. May be NULL. */
	void (*progress)(uint64_t done, uint64_t total, void *context);
	void *context;
};

struct eb_rekey_report {
	bool begun;	  /* by this call; otherwise the namespace had the new key file already */
	uint64_t values;  /* sealed anew */
	uint64_t damaged; /* left as they were, since they do not open */
};

/* The config's key file is the old one, which finishing an earlier call's work does not need. */
int eb_rekey(const struct eb_ctx *ctx, struct eb_etcd *etcd, const struct eb_store_config *config,
	     const struct eb_rekey_options *options, struct eb_rekey_report *report,
	     struct eb_error *err);
