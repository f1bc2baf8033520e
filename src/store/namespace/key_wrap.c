#include "store/namespace/key_wrap.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "chunk/cipher.h"
#include "store/namespace/keyfile.h"

int eb_settings_wrap_key(struct eb_settings *settings, const char *namespace_name,
			 const struct eb_cipher *cipher, const char *key_file, struct eb_error *err)
{
	EB_AUTO(eb_master_key_free) struct eb_master_key *key = NULL;
	int r = eb_keyfile_load(key_file, &key, err);

	if (r < 0)
		return r;
	eb_cipher_wrap(cipher, key, eb_span_text(namespace_name), &settings->wrapped_key);
	settings->rekeying = eb_cipher_is_rekeying(cipher);
	snprintf(settings->key_fingerprint, sizeof(settings->key_fingerprint), "%s",
		 eb_master_key_fingerprint(key));
	return 0;
}

int eb_settings_unwrap_key(const struct eb_settings *settings, const char *namespace_name,
			   const char *key_file, struct eb_cipher **cipher, struct eb_error *err)
{
	EB_AUTO(eb_master_key_free) struct eb_master_key *key = NULL;

	*cipher = NULL;
	if (settings->wrapped_key.size == 0 && key_file)
		return eb_error_set(err, -EKEYREJECTED,
				    "namespace %s is not encrypted, yet key file %s was given; if "
				    "that is as it should be, leave out --key-file",
				    namespace_name, key_file);
	if (settings->wrapped_key.size == 0)
		return 0;
	if (!key_file)
		return eb_error_set(err, -ENOKEY,
				    "namespace %s is encrypted; give its key (%s) with --key-file",
				    namespace_name, settings->key_fingerprint);

	int r = eb_keyfile_load(key_file, &key, err);

	if (r < 0)
		return r;
	r = eb_cipher_unwrap(key, eb_span_text(namespace_name), eb_buf_span(&settings->wrapped_key),
			     cipher, err);
	if (r != -EKEYREJECTED)
		return r;
	if (strcmp(settings->key_fingerprint, eb_master_key_fingerprint(key)) == 0)
		return eb_error_set(err, EB_E_CORRUPT,
				    "the settings of namespace %s were altered, or copied from "
				    "another namespace; restore a backup",
				    namespace_name);
	return eb_error_set(err, r,
			    "%s is the wrong key for namespace %s: it is key %s; give key %s with "
			    "--key-file",
			    key_file, namespace_name, eb_master_key_fingerprint(key),
			    settings->key_fingerprint);
}
