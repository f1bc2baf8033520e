/* access.c - whether etcd lets us do our work in the namespace. */
#include <errno.h>
#include <string.h>

#include "doctor/check.h"
#include "store/namespace/admin.h"
#include "store/namespace/keyfile.h"

/* No release stores anything under this name. */
#define UNUSED_AREA "never"

/* etcd checks the rights for both branches, whichever it takes. This one is never taken, and as a
 * deletion it is considered under the space alarm too. */
static int try_writing(const struct eb_check *check, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	struct eb_key key = eb_key(&check->ns->keys, UNUSED_AREA);

	eb_txn_if(&txn, key.text, EB_VERSION_COUNT, EB_LESS, 0);
	eb_txn_delete(&txn, key.text);
	return eb_etcd_txn(check->ctx, check->etcd, &txn, NULL, err);
}

static void report_refusal(struct eb_check *check, const char *verb, const char *permission,
			   const struct eb_error *err)
{
	if (err->code == -EACCES && strstr(err->cause, "permission denied"))
		eb_findings_add(check->findings, "rights", EB_GRADE_FAULT,
				"this user may not %s %s; check --prefix and --namespace, or run "
				"'etcdctl role grant-permission ROLE --prefix %s %s'",
				verb, check->ns->keys.root, permission, check->ns->keys.root);
	else
		eb_findings_add(check->findings, "rights", EB_GRADE_FAULT, "%s",
				eb_error_message(err).text);
}

bool eb_check_rights(struct eb_check *check, bool read_only)
{
	const struct eb_get everything = { .key = check->ns->keys.root,
					   .prefix = true,
					   .count_only = true };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_error err = { 0 };

	if (eb_etcd_get(check->ctx, check->etcd, everything, &reply, &err) < 0) {
		report_refusal(check, "read", read_only ? "read" : "readwrite", &err);
		return false;
	}
	if (!read_only && try_writing(check, &err) < 0)
		report_refusal(check, "write", "readwrite", &err);
	else
		eb_findings_add(check->findings, "rights", EB_GRADE_OK, "this user may read %s%s",
				read_only ? "" : "and write ", check->ns->keys.root);
	return true;
}

void eb_check_limits(struct eb_check *check)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	struct eb_key key = eb_key(&check->ns->keys, UNUSED_AREA);
	struct eb_error err = { 0 };

	for (size_t i = 0; i < EB_TXN_MAX_OPS; i++)
		eb_txn_get(&txn, (struct eb_get){ .key = key.text, .count_only = true });
	if (eb_etcd_txn(check->ctx, check->etcd, &txn, NULL, &err) < 0)
		eb_findings_add(check->findings, "limits", EB_GRADE_FAULT, "%s",
				eb_error_message(&err).text);
	else
		eb_findings_add(check->findings, "limits", EB_GRADE_OK,
				"etcd takes transactions of %d operations", EB_TXN_MAX_OPS);
}

static void report_unopened(struct eb_check *check, const struct eb_store_config *config,
			    const struct eb_error *err)
{
	eb_findings_add(
		check->findings, "namespace", EB_GRADE_FAULT, "%s%s", eb_error_message(err).text,
		config->key_file && !err->remedy && !strstr(err->cause, "; ") ? "; check --key-file"
									      : "");
}

static void report_namespace(struct eb_check *check, const struct eb_store_config *config)
{
	EB_AUTO(eb_store_close) struct eb_store *store = NULL;
	struct eb_error err = { 0 };

	if (eb_store_open(check->ctx, check->etcd, config, &store, &err) < 0)
		report_unopened(check, config, &err);
	else
		eb_findings_add(check->findings, "namespace", EB_GRADE_OK, "%s opens%s",
				config->namespace_name,
				eb_store_encrypted(store) ? " with this key" : "");
}

/* The first save will need the key, so a bad key file is a fault already. */
static void report_absence(struct eb_check *check, const struct eb_store_config *config)
{
	EB_AUTO(eb_master_key_free) struct eb_master_key *key = NULL;
	struct eb_error err = { 0 };

	if (config->key_file && eb_keyfile_load(config->key_file, &key, &err) < 0)
		report_unopened(check, config, &err);
	else
		eb_findings_add(check->findings, "namespace", EB_GRADE_SKIPPED,
				"%s does not exist yet; the first save or writable mount makes it",
				config->namespace_name);
}

void eb_check_namespace(struct eb_check *check)
{
	EB_CLEANUP(eb_settings_clear) struct eb_settings settings = { 0 };
	struct eb_store_config config = check->target->store;

	config.create = false;
	config.read_only = true;
	if (eb_namespace_get(check->ctx, check->etcd, &config, &settings, NULL) == -ENOENT)
		report_absence(check, &config);
	else
		report_namespace(check, &config);
}
