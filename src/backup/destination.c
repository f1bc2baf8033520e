#include "backup/destination.h"

#include <errno.h>

#include "backup/backend.h"
#include "store/namespace/admin.h"
#include "store/tree/path.h"

void eb_backup_destination_clear(struct eb_backup_destination *destination)
{
	eb_s3_options_clear(&destination->s3);
}

/* The key is for the namespace that is backed up; the one with the file may need none. */
static int open_config_store(const struct eb_ctx *ctx,
			     const struct eb_backup_destination *destination,
			     struct eb_store **store, struct eb_error *err)
{
	EB_CLEANUP(eb_settings_clear) struct eb_settings settings = { 0 };
	struct eb_store_config config = destination->config_store;
	const struct eb_keyring keyring = { .more_key_files = destination->more_key_files,
					    .any_plain = true };
	int r = eb_namespace_get(ctx, destination->etcd, &config, &settings, err);

	if (r == -ENOENT)
		(void)eb_error_set(err, r,
				   "there is no namespace %s; name the one that has the file with "
				   "--s3-config-namespace, or give --s3-* flags",
				   config.namespace_name);
	config.read_only = true;
	return r < 0 ? r
		     : eb_keyring_open(ctx, destination->etcd, &keyring, config, &settings, store,
				       err);
}

int eb_s3_config_read(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		      struct eb_name *name, struct eb_buf *text, struct eb_error *err)
{
	EB_AUTO(eb_reader_close) struct eb_reader *reader = NULL;
	int r = eb_resolve(ctx, store->meta, path, EB_RESOLVE_FOLLOW, name, err);

	if (r == 0)
		r = eb_reader_open(ctx, store->io, name, 0, &reader, err);
	if (r < 0)
		return r;
	if (eb_reader_size(reader) > EB_S3_CONFIG_MAX)
		return eb_error_set(err, -EINVAL, "it is too large to be a file of settings");

	size_t size = (size_t)eb_reader_size(reader);
	ssize_t got = eb_reader_read(ctx, reader, eb_buf_reset(text, size + 1), size, 0, err);

	text->size = got < 0 ? 0 : (size_t)got;
	return got < 0 ? (int)got : 0;
}

static int read_config(const struct eb_ctx *ctx, const struct eb_backup_destination *destination,
		       struct eb_buf *text, struct eb_error *err)
{
	EB_AUTO(eb_store_close) struct eb_store *store = NULL;
	struct eb_name name;
	int r = open_config_store(ctx, destination, &store, err);

	return r != 0 ? r
		      : eb_s3_config_read(ctx, store, destination->config_path, &name, text, err);
}

int eb_backup_destination_open(const struct eb_ctx *ctx,
			       const struct eb_backup_destination *destination,
			       struct eb_backend **backend, struct eb_error *err)
{
	EB_CLEANUP(eb_s3_options_clear) struct eb_s3_options stored = { 0 };
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };

	if (destination->folder)
		return eb_backend_of_folder(destination->folder, backend, err);
	if (!destination->config_path)
		return eb_backend_of_bucket(ctx, &destination->s3, backend, err);

	int r = read_config(ctx, destination, &text, err);

	if (r == 0)
		r = eb_s3_options_parse(eb_buf_span(&text), &stored, err);
	if (r == 0)
		r = eb_backend_of_bucket(ctx, &stored, backend, err);
	return r < 0 ? eb_error_wrap(err, r, "the S3 settings in '%s'", destination->config_path)
		     : 0;
}

char *eb_backup_destination_label(const struct eb_ctx *ctx,
				  const struct eb_backup_destination *destination)
{
	EB_AUTO(eb_backend_free) struct eb_backend *backend = NULL;

	if (destination->config_path && !destination->folder)
		return eb_format("the bucket named in '%s' of namespace %s",
				 destination->config_path,
				 destination->config_store.namespace_name);
	return eb_strdup(eb_backup_destination_open(ctx, destination, &backend, NULL) == 0
				 ? backend->where
				 : "nowhere");
}
