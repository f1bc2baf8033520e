/* key_wrap.h - the data key within an encrypted namespace's settings. */
#pragma once
#include "store/format/settings.h"

/* The wrapping is bound to the namespace's name, so that one namespace cannot be passed off as
 * another that has the same key file. */
int eb_settings_wrap_key(struct eb_settings *settings, const char *namespace_name,
			 const struct eb_cipher *cipher, const char *key_file,
			 struct eb_error *err);

/* Gives a NULL cipher for a plain namespace and no key file. Refuses a missing key, a wrong one,
 * and a key for a plain namespace. */
int eb_settings_unwrap_key(const struct eb_settings *settings, const char *namespace_name,
			   const char *key_file, struct eb_cipher **cipher, struct eb_error *err);
