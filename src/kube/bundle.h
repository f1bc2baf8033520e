/* bundle.h - a Secret or ConfigMap as a bundle with a file for each key, and back. Its kind and
 * type are in each generation's listing. */
#pragma once
#include "kube/objects.h"
#include "store/bundle.h"

#define EB_KUBE_OBJECT_MAX EB_MIB

/* Returns 1 if the stored tree has just these keys and values. */
int eb_kube_bundle_matches(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
			   const struct eb_kube_object *object, struct eb_error *err);

int eb_kube_bundle_save(const struct eb_ctx *ctx, struct eb_store *store, struct eb_path_save *to,
			const struct eb_kube_object *object, struct eb_entry *entry,
			struct eb_error *err);

/* Adds the kind, type and data to an object. */
int eb_kube_bundle_export(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
			  json_t *object, struct eb_error *err);

/* The files directly in a tree, by name. Clear the pairs either way. */
int eb_kube_bundle_data(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
			struct eb_pairs *data, struct eb_error *err);
