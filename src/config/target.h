/* target.h - which etcd and namespace to use, and how. Resolving reads local files, and
 * may ask DNS, but starts no thread. So a process may fork between resolving and connecting:
 *
 *	EB_CLEANUP(eb_target_clear) struct eb_target target = { 0 };
 *	eb_target_of_context("prod", &target, err);
 *	eb_etcd_open(&target.etcd, &etcd, err);
 *	eb_store_open(etcd, &target.store, &store, err);
 */
#pragma once
#include "config/setting.h"
#include "store/store.h"

/* Used when no context is named, if the config file has it. */
#define EB_DEFAULT_CONTEXT "default"

/* Means the user's private etcd, unless endpoints are given for it. */
#define EB_LOCAL_CONTEXT "local"

/* All zeros is empty. */
struct eb_target {
	struct eb_etcd_config etcd;	 /* paths are absolute */
	struct eb_store_config store;	 /* prefix and namespace_name are never NULL */
	struct eb_setting_values values; /* what the two configs point into */
};

struct eb_target_request {
	struct eb_setting_values flags;
	const char *context; /* NULL: the default one, if there is one */
	bool no_config_file; /* it is not even read */
	bool environment;    /* the environment counts, after flags and before the context */

	/* The endpoint of a private cluster that needs no credentials. It stands in for every
	 * setting of which etcd to use, and the context need not exist. */
	const char *local_endpoint;
};

/* Whether the request is for the local etcd, and so needs a local_endpoint. */
bool eb_target_means_local(const struct eb_target_request *request);

/* A named context that does not exist is -ENOENT; a bad value is -EINVAL, with its source named.
 * If a user comes with no password, etcd.password is NULL: ask for one. A cluster is private only
 * while its endpoints are the context's own. */
int eb_target_resolve(const struct eb_target_request *request, struct eb_target *target,
		      struct eb_error *err);

/* A context exactly as the config file has it, whatever the environment says. It has to name
 * its endpoints. */
int eb_target_of_context(const char *name, struct eb_target *target, struct eb_error *err);

/* The context that $ETCDBLOB_CONTEXT names, or NULL. */
const char *eb_target_inherited_context(void);

void eb_target_set_password(struct eb_target *target, const char *password);

/* Wipes the password. */
void eb_target_clear(struct eb_target *target);
