/* keyring.h - which key opens which namespace, for a process that serves many.
 *
 * Anyone who can write to etcd can put a plain namespace in the place of an encrypted one. So a
 * keyring that has any key opens only the plain namespaces that the operator named.
 */
#pragma once
#include "store/store.h"

/* Borrows everything. All zeros has no key. A NULL ends each list, or stands for an empty one. */
struct eb_keyring {
	const char *key_file; /* or NULL */
	const char *const *more_key_files;
	const char *const *plain; /* names, in which '*' matches anything */
	bool any_plain;		  /* the caller has its own guard */
};

/* -EKEYREJECTED unless the namespace may be plain. */
int eb_keyring_check_plain(const struct eb_keyring *keyring, const char *namespace_name,
			   struct eb_error *err);

/* Opens a namespace with whichever key fits, trying the config's own first. `settings` are the
 * namespace's, as just read, or NULL if it is missing: then, if the config says to make it, it is
 * plain if it may be, and otherwise gets the first key. */
int eb_keyring_open(const struct eb_ctx *ctx, struct eb_etcd *etcd,
		    const struct eb_keyring *keyring, struct eb_store_config config,
		    const struct eb_settings *settings, struct eb_store **store,
		    struct eb_error *err);
