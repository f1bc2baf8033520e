/* index.h - list the namespaces under a prefix, without making etcd walk their keys.
 *
 * A key for each namespace says where not to look. The stretches between those are searched all
 * the same, so a key that is missing or left over costs time and nothing else.
 */
#pragma once
#include "etcd/client.h"
#include "store/format/settings.h"
#include "store/namespace/config.h"

/* Adds or removes the config's namespace, if etcd lets us. */
void eb_namespace_index(const struct eb_ctx *ctx, struct eb_etcd *etcd,
			const struct eb_store_config *config, bool exists);

struct eb_namespace_info {
	char name[EB_NAMESPACE_MAX + 1];
	int status; /* 0, or why the settings are unreadable: EB_E_CORRUPT, EB_E_TOO_NEW */
	struct eb_settings settings;
};

struct eb_namespace_list {
	struct eb_namespace_info *items;
	size_t count;
};

/* Needs the right to read the whole prefix. */
int eb_namespace_list(const struct eb_ctx *ctx, struct eb_etcd *etcd, const char *prefix,
		      struct eb_namespace_list *list, struct eb_error *err);
void eb_namespace_list_clear(struct eb_namespace_list *list);
