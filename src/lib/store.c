/* store.c - options, and the life of a store. */
#include <string.h>
#include <unistd.h>

#include "config/target.h"
#include "lib/internal.h"

#define OPEN_FLAGS (EB_BLOB_CREATE | EB_BLOB_READ_ONLY | EB_BLOB_USER_SETTINGS)

struct eb_blob_options {
	struct eb_setting_values values;
	char *context;
};

static atomic_size_t open_stores;
static _Atomic pid_t opener; /* stored before open_stores rises */

bool eb_lib_forked(void)
{
	return open_stores > 0 && opener != getpid();
}

struct eb_blob_options *eb_blob_options_new(void)
{
	return EB_NEW(struct eb_blob_options);
}

static int set_option(struct eb_blob_options *options, const char *name, const char *value,
		      struct eb_error *err)
{
	enum eb_setting setting = EB_SETTING_COUNT;

	if (!options || !name)
		return eb_lib_check_given(false, err);
	if (strcasecmp(name, "context") == 0) {
		free(options->context);
		options->context = eb_strdup(value);
		return 0;
	}
	if (!eb_setting_find(name, &setting) || setting == EB_SETTING_PRIVATE)
		return eb_error_set(err, -EINVAL, "unknown option '%s'; etcdblob.h lists them",
				    name);
	eb_setting_values_set(&options->values, setting, value);
	return 0;
}

int eb_blob_options_set(struct eb_blob_options *options, const char *name, const char *value)
{
	struct eb_error err = { 0 };

	return eb_lib_leave(set_option(options, name, value, &err), NULL, &err);
}

void eb_blob_options_free(struct eb_blob_options *options)
{
	if (!options)
		return;
	eb_setting_values_clear(&options->values);
	free(options->context);
	free(options);
}

static int find_target(const struct eb_blob_options *options, unsigned flags,
		       struct eb_target *target, struct eb_error *err)
{
	struct eb_target_request request = { .flags = options->values,
					     .context = options->context,
					     .environment = (flags & EB_BLOB_USER_SETTINGS) != 0 };

	if (!request.context && request.environment)
		request.context = eb_target_inherited_context();
	request.no_config_file = !request.context && !request.environment;
	if (eb_target_means_local(&request))
		return eb_error_set(err, -EINVAL,
				    "the library does not start or find the local etcd; set "
				    "\"endpoints\" to what 'etcdblob cluster status local' shows");

	int r = eb_target_resolve(&request, target, err);

	if (r < 0)
		return r;
	if (!target->etcd.endpoints)
		return eb_error_set(
			err, -EINVAL,
			"no etcd is named; set the option \"endpoints\", or a \"context\" "
			"that has them");
	if (target->etcd.user && !target->etcd.password)
		return eb_error_set(
			err, -EINVAL,
			"user '%s' has no password; set \"password\" or \"password-file\"",
			target->etcd.user);
	target->store.create = (flags & EB_BLOB_CREATE) != 0;
	target->store.read_only = (flags & EB_BLOB_READ_ONLY) != 0;
	return 0;
}

static int connect_store(const struct eb_target *target, struct eb_blob_store **out,
			 struct eb_error *err)
{
	struct eb_blob_store *store = EB_NEW(struct eb_blob_store);

	store->users = 1;

	opener = getpid();
	open_stores++;

	int r = eb_etcd_open(&target->etcd, &store->etcd, err);

	if (r == 0)
		r = eb_store_open(EB_BACKGROUND, store->etcd, &target->store, &store->store, err);
	if (r < 0)
		eb_blob_store_close(store);
	else
		*out = store;
	return r;
}

int eb_blob_store_open(const struct eb_blob_options *options, unsigned flags,
		       struct eb_blob_store **store)
{
	static const struct eb_blob_options none;
	EB_CLEANUP(eb_target_clear) struct eb_target target = { 0 };
	struct eb_error err = { 0 };
	int r = eb_lib_enter(store != NULL, &err);

	if (store)
		*store = NULL;
	if (r == 0)
		r = eb_lib_check_flags(flags, OPEN_FLAGS, &err);
	if (r == 0 && (flags & EB_BLOB_CREATE) && (flags & EB_BLOB_READ_ONLY))
		r = eb_error_set(&err, -EINVAL, "a read-only store cannot create its namespace");
	if (r == 0)
		r = find_target(options ? options : &none, flags, &target, &err);
	if (r == 0)
		r = connect_store(&target, store, &err);
	return eb_lib_leave(r, NULL, &err);
}

struct eb_blob_store *eb_lib_share(struct eb_blob_store *store)
{
	store->users++;
	return store;
}

void eb_blob_store_close(struct eb_blob_store *store)
{
	if (!store || eb_lib_forked() || --store->users > 0)
		return;
	eb_store_close(store->store);
	eb_etcd_close(store->etcd);

	free(store);
	open_stores--;
}
