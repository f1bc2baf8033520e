/* plan.h - a cluster's folder, and the settings in it from which all else is derived.
 *
 *   ca/ca.{crt,key}                   shared by the clusters with TLS
 *   clusters/NAME/cluster.json        the plan
 *   clusters/NAME/client.{crt,key}
 *   clusters/NAME/etcd.version        see upgrade.h
 *   clusters/NAME/mN/                 a member's working directory: etcd.conf, its certificates,
 *                                     inputs.sha256, etcd.log and data/
 */
#pragma once
#include "cluster/cluster.h"

#define EB_CONFIG_FILE "etcd.conf"
#define EB_CONFIG_HEADING "# Flags for etcd " /* its first words; the version follows */

struct eb_plan {
	const char *name;
	char *folder;
	char *ca_folder;
	char *member_folders[EB_CLUSTER_MAX_MEMBERS]; /* numbered from 0, named from m1 */
	bool secured;				      /* every cluster but "local" */
	int lock; /* holds the folder's lock if it is not negative */

	/* These are stored. The count is 0 until they have been loaded or chosen. */
	size_t member_count;
	char id[17]; /* random, so that no other cluster takes this one's peers or clients */
	char listen[256];
	uint64_t quota;
	uint16_t ports[2 * EB_CLUSTER_MAX_MEMBERS]; /* each member's for clients, then for peers */
};

#define EB_PLAN(variable) EB_CLEANUP(eb_plan_clear) struct eb_plan variable = { .lock = -1 }

/* Checks the name, which it borrows, and works out the folders. */
int eb_plan_locate(struct eb_plan *plan, const char *name, struct eb_error *err);
void eb_plan_clear(struct eb_plan *plan);

/* -ENOENT, with a message for people, if the folder holds neither a plan nor a member. */
int eb_plan_exists(const struct eb_plan *plan, struct eb_error *err);

/* Waits for the sole use of a private folder, which it creates if need be. Returns a descriptor. */
int eb_lock_folder(const char *folder, struct eb_error *err);

int eb_plan_parse(struct eb_plan *plan, struct eb_span json, struct eb_error *err);
int eb_plan_load(struct eb_plan *plan, struct eb_error *err); /* -ENOENT as above */
int eb_plan_save(const struct eb_plan *plan, struct eb_error *err);

/* Applies the options to a loaded plan, or makes a new one from them. It writes nothing. */
int eb_plan_apply(struct eb_plan *plan, const struct eb_cluster_options *options,
		  struct eb_error *err);

static inline uint16_t eb_plan_client_port(const struct eb_plan *plan, size_t member)
{
	return plan->ports[2 * member];
}

static inline uint16_t eb_plan_peer_port(const struct eb_plan *plan, size_t member)
{
	return plan->ports[2 * member + 1];
}

/* etcd names a unix socket as it would a host and port, and makes it in its working directory. */
#define EB_CLIENT_SOCKET "client:0"

/* A path to the socket of "local" that fits in a socket address and in a list of endpoints. If the
 * real one does not, this leads through a link in a private folder. The caller frees *path. */
int eb_plan_socket(const struct eb_plan *plan, char **path, struct eb_error *err);
void eb_plan_remove_socket_link(const struct eb_plan *plan);

/* How clients on this host reach one member. The caller frees *endpoint. */
int eb_plan_endpoint(const struct eb_plan *plan, size_t member, char **endpoint,
		     struct eb_error *err);
