/* site.h - the namespaces under one prefix of one cluster, opened as they are needed. Use a site
 * from one thread at a time. */
#pragma once
#include "base/map.h"
#include "config/target.h"
#include "store/keyring.h"
#include "store/namespace/admin.h"

/* The cluster that the command was aimed at. Borrows everything, and may be shared by threads. */
struct eb_home {
	struct eb_etcd *etcd;
	struct eb_store_config store;
	const char *const *more_key_files;   /* tried after store.key_file; NULL ends them */
	const char *const *plain_namespaces; /* as in a keyring */

	/* Sync may seal a plain file into an encrypted namespace. This is the host's choice and not
	 * the rule's, since anyone who can write to etcd can make a plain file and its rule. */
	bool trusts_plain;
	const char *trusted_path; /* if not NULL, the only source that this holds for */
};

/* For the namespaces that are served. Those that receive copies may always be plain. */
struct eb_keyring eb_home_keyring(const struct eb_home *home);

/* Only site.c changes the fields. */
struct eb_site {
	const struct eb_home *home;
	char *context;
	struct eb_target target; /* what the context sets; empty at home */
	struct eb_etcd *etcd;
	struct eb_store_config config;
	char *prefix; /* with no final slash */
	struct eb_namespace_list list;
	bool listed;
	struct eb_error refusal; /* of the last listing, if that was for want of rights */
	int64_t refusal_ends_ms;
	struct eb_map stores; /* the open ones, by name */
};

/* Sends nothing. A context is read from the config file, and has home's prefix unless it sets one;
 * "" is home itself. `home` must outlive the site. */
int eb_site_open(const struct eb_home *home, const char *context, struct eb_site **out,
		 struct eb_error *err);

/* Accepts NULL. */
void eb_site_close(struct eb_site *site);
EB_DEFINE_AUTO(struct eb_site, eb_site_close)

bool eb_site_trusts_plain(const struct eb_site *site, const char *path);

/* The namespace that the context names, or NULL. */
const char *eb_site_namespace(const struct eb_site *site);

int eb_site_cluster_id(const struct eb_ctx *ctx, struct eb_site *site, uint64_t *id,
		       struct eb_error *err);

/* Lends the namespaces, which are read once and then remembered until eb_site_forget(). Someone
 * who may not read the whole prefix gets -EACCES. */
int eb_site_list(const struct eb_ctx *ctx, struct eb_site *site,
		 const struct eb_namespace_list **list, struct eb_error *err);

/* Settings have changed: namespaces are listed and checked anew. Ends the loan of the list. */
void eb_site_forget(struct eb_site *site);

/* The same for one namespace, which may be new or gone. Reads it if there is a list. */
void eb_site_refresh(const struct eb_ctx *ctx, struct eb_site *site, const char *name);

/* An open namespace has threads and may have a lease. So this closes those that have lain idle, and
 * all but a few of the others, sparing `kept`, which may be NULL. Returns when it is worth calling
 * again, or 0. */
int64_t eb_site_trim(struct eb_site *site, const struct eb_store *kept);

/* Lends a namespace, opened with whichever key file fits it, until one of the three calls above. */
int eb_site_store(const struct eb_ctx *ctx, struct eb_site *site, const char *name,
		  struct eb_store **store, struct eb_error *err);

/* Makes a namespace unless it is there: encrypted, if `key_file` is not NULL. */
int eb_site_create(const struct eb_ctx *ctx, struct eb_site *site, const char *name,
		   const char *key_file, struct eb_error *err);

/* The key file that opened a namespace, or NULL. */
const char *eb_site_key_of(const struct eb_site *site, const char *name);
