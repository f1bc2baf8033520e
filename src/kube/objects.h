/* objects.h - Kubernetes' Secrets and ConfigMaps, from YAML or JSON: one object, a list, or several
 * documents. No message quotes a value. */
#pragma once
#include "kube/documents.h"
#include "store/format/types.h"

#define EB_KUBE_DATA_MAX (4 * EB_MIB) /* of one object; Kubernetes allows 1 MiB */

enum eb_kube_kind {
	EB_KUBE_SECRET,
	EB_KUBE_CONFIG_MAP,
};

/* Borrows from its eb_kube_objects. A text that the input lacks is empty. */
struct eb_kube_object {
	enum eb_kube_kind kind;
	const char *name;
	const char *k8s_namespace;
	const char *type; /* a Secret's */
	const json_t *json;
};

/* All zeros is empty. */
struct eb_kube_objects {
	json_t *documents;
	struct eb_kube_object *items; /* in the input's order */
	size_t count;
};

/* Passes over objects of other kinds, and rewrites `text`. Clear *objects whatever the result. */
int eb_kube_parse(struct eb_buf *text, struct eb_kube_objects *objects, struct eb_error *err);
void eb_kube_objects_clear(struct eb_kube_objects *objects);

/* "Secret" or "ConfigMap". */
const char *eb_kube_kind_name(enum eb_kube_kind kind);

/* -EINVAL unless its name and its namespace are valid. */
int eb_kube_check_name(const struct eb_kube_object *object, struct eb_error *err);

/* NULL if it has no such label. */
const char *eb_kube_label(const struct eb_kube_object *object, const char *name);

bool eb_kube_has_key(const struct eb_kube_object *object, const char *key);

/* Each key with its bytes, as a pod would get them: base64 is decoded, and `stringData` wins over
 * `data`. The keys are safe as names of files. EB_E_CORRUPT for a value that is not base64. Clear
 * *data whatever the result. */
int eb_kube_data(const struct eb_kube_object *object, struct eb_pairs *data, struct eb_error *err);

/* Kubernetes' rules for an object's name and for a key. Both make it safe as a file's name. */
bool eb_kube_name_valid(const char *name);
bool eb_kube_key_valid(const char *key);
