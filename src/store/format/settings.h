/* settings.h - checks on a namespace's settings, and the data key within them. */
#pragma once
#include "chunk/cipher.h"
#include "store/namespace/admin.h"

/* -EINVAL for retention or labels out of bounds. */
int eb_settings_check(const struct eb_settings *settings, struct eb_error *err);

/* The wrapping is tied to the namespace's name, so that one namespace cannot be passed off as
 * another that has the same key file. */
int eb_settings_wrap_key(struct eb_settings *settings, const char *namespace_name,
			 const struct eb_cipher *cipher, const char *key_file,
			 struct eb_error *err);

/* Gives a NULL cipher for a plain namespace and no key file. Refuses a missing key, a wrong one,
 * and a key for a plain namespace. */
int eb_settings_unwrap_key(const struct eb_settings *settings, const char *namespace_name,
			   const char *key_file, struct eb_cipher **cipher, struct eb_error *err);

/* eb_namespace_get(), which also tells the cluster's id. */
int eb_namespace_read(struct eb_etcd *etcd, const struct eb_store_config *config,
		      struct eb_settings *settings, uint64_t *cluster_id, struct eb_error *err);
