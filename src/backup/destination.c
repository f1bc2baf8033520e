#include "backup/destination.h"

#include <errno.h>

#include "backup/aws_profile.h"
#include "backup/backend.h"
#include "backup/s3_stored.h"
#include "kube/bundle.h"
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

/* A file's text, or else a directory's files. */
struct stored {
	bool is_directory;
	struct eb_buf text;
	struct eb_pairs files;
};

static void stored_clear(struct stored *stored)
{
	eb_buf_wipe(&stored->text);
	eb_pairs_clear(&stored->files);
}

static int read_stored(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		       struct stored *stored, struct eb_error *err)
{
	EB_CLEANUP(eb_stored_tree_clear) struct eb_stored_tree tree = { 0 };
	struct eb_name name;
	int r = eb_s3_config_read(ctx, store, path, &name, &stored->text, err);

	if (r != -EISDIR)
		return r;
	stored->is_directory = true;
	r = eb_stored_tree_read(ctx, store->io, &name, &tree, err);
	return r < 0 ? r : eb_kube_bundle_data(ctx, &tree, &stored->files, err);
}

/* k3s's Secret names a ConfigMap in its own namespace. Here that lies in the same directory. */
static int read_named_ca(const struct eb_ctx *ctx, struct eb_store *store, const char *config_path,
			 struct eb_s3_options *options, struct eb_error *err)
{
	EB_CLEANUP(stored_clear) struct stored stored = { 0 };
	const char *name = options->of[EB_S3_ENDPOINT_CA_NAME];

	if (!eb_kube_key_valid(name))
		return eb_error_set(
			err, -EINVAL,
			"etcd-s3-endpoint-ca-name: give only the name of a file or bundle "
			"beside the settings");

	EB_AUTO_FREE char *tidy = eb_path_tidy(config_path);
	EB_AUTO_FREE char *path = eb_format("%.*s%s", (int)(eb_path_last(tidy) - tidy), tidy, name);
	int r = read_stored(ctx, store, path, &stored, err);

	if (r == -ENOENT)
		eb_error_set(err, r,
			     "it is missing; put the certificates there, or import the ConfigMap");
	else if (r == 0 && stored.is_directory)
		eb_s3_named_ca_of_pairs(&stored.files, options);
	else if (r == 0)
		r = eb_s3_named_ca_parse(eb_buf_span(&stored.text), options, err);
	return r < 0 ? eb_error_wrap(err, r, "etcd-s3-endpoint-ca-name names '%s'", path) : 0;
}

static int read_config(const struct eb_ctx *ctx, const struct eb_backup_destination *destination,
		       struct eb_s3_options *options, struct eb_error *err)
{
	EB_AUTO(eb_store_close) struct eb_store *store = NULL;
	EB_CLEANUP(stored_clear) struct stored stored = { 0 };
	int r = open_config_store(ctx, destination, &store, err);

	if (r == 0)
		r = read_stored(ctx, store, destination->config_path, &stored, err);
	if (r == 0)
		r = stored.is_directory
			    ? eb_s3_options_of_pairs(&stored.files, options, err)
			    : eb_s3_options_parse(eb_buf_span(&stored.text), options, err);
	if (r == 0 && options->of[EB_S3_ENDPOINT_CA_NAME] && options->named_ca.size == 0)
		r = read_named_ca(ctx, store, destination->config_path, options, err);
	return r;
}

int eb_backup_destination_open(const struct eb_ctx *ctx,
			       const struct eb_backup_destination *destination,
			       struct eb_backend **backend, struct eb_error *err)
{
	EB_CLEANUP(eb_s3_options_clear) struct eb_s3_options options = { 0 };
	const char *path = destination->config_path;

	if (destination->folder)
		return eb_backend_of_folder(destination->folder, backend, err);
	for (enum eb_s3_option each = 0; !path && each < EB_S3_OPTION_COUNT; each++)
		eb_s3_options_set(&options, each, destination->s3.of[each]);

	int r = path ? read_config(ctx, destination, &options, err)
		     : eb_aws_profile_inherit(&options, err);

	if (r == 0)
		r = eb_backend_of_bucket(ctx, &options, backend, err);
	return r < 0 && path ? eb_error_wrap(err, r, "the S3 settings in '%s'", path) : r;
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
