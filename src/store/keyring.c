#include "store/keyring.h"

#include <errno.h>
#include <fnmatch.h>

static const char *first_key(const struct eb_keyring *keyring)
{
	return keyring->key_file || !keyring->more_key_files ? keyring->key_file
							     : keyring->more_key_files[0];
}

int eb_keyring_check_plain(const struct eb_keyring *keyring, const char *namespace_name,
			   struct eb_error *err)
{
	if (keyring->any_plain || !first_key(keyring))
		return 0;
	for (const char *const *each = keyring->plain; each && *each; each++)
		if (fnmatch(*each, namespace_name, 0) == 0)
			return 0;
	return eb_error_set(err, -EKEYREJECTED,
			    "namespace %s is not encrypted, yet a key file was given; if that is "
			    "as it should be, add --plain-namespace %s",
			    namespace_name, namespace_name);
}

static bool is_wrong_key(int code)
{
	return code == -ENOKEY || code == -EKEYREJECTED;
}

int eb_keyring_open(const struct eb_ctx *ctx, struct eb_etcd *etcd,
		    const struct eb_keyring *keyring, struct eb_store_config config,
		    const struct eb_settings *settings, struct eb_store **store,
		    struct eb_error *err)
{
	const char *const *more = keyring->more_key_files;
	int r = 0;

	if (!settings || settings->wrapped_key.size == 0) {
		r = eb_keyring_check_plain(keyring, config.namespace_name, err);
		if (r < 0 && settings)
			return r;
		config.key_file = r < 0 ? first_key(keyring) : NULL;
		return eb_store_open(ctx, etcd, &config, store, err);
	}

	/* If it has just been removed, it must not come back under some other key, or none. */
	config.create = false;
	if (!config.key_file)
		config.key_file = keyring->key_file;
	r = eb_store_open(ctx, etcd, &config, store, err);
	if (is_wrong_key(r) && keyring->key_file && keyring->key_file != config.key_file) {
		config.key_file = keyring->key_file;
		r = eb_store_open(ctx, etcd, &config, store, err);
	}
	for (; is_wrong_key(r) && more && *more; more++) {
		config.key_file = *more;
		r = eb_store_open(ctx, etcd, &config, store, err);
	}
	return r;
}
