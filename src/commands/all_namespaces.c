#include "commands/all_namespaces.h"

#include <errno.h>

#include "commands/home.h"
#include "store/keyring.h"
#include "store/namespace/admin.h"

void eb_all_namespaces_clear(struct eb_all_namespaces *all)
{
	json_decref(all->items);
	eb_table_clear(&all->table);
	eb_store_close(all->store);
}

/* A NULL ends the list, which the caller frees either way. */
static int list_other_keys(const struct eb_cli *cli, const char ***paths, struct eb_error *err)
{
	for (size_t count = 0;;) {
		const char *path = eb_cli_value_at(cli, "other-key-file", count);
		int r = path ? eb_cli_check_key(path, err) : 0;

		EB_PUSH(*paths, count, path);
		if (r < 0 || !path)
			return r;
	}
}

static int visit_one(struct eb_all_namespaces *all, struct eb_etcd *etcd,
		     const struct eb_keyring *keyring, struct eb_store_config config,
		     const struct eb_namespace_info *info, struct eb_error *err)
{
	json_auto_t *item = json_object();
	struct eb_store *store = NULL;
	struct eb_error why = { 0 };

	config.namespace_name = info->name;
	config.read_only = all->access == EB_ACCESS_READ;
	eb_json_text(item, "namespace", info->name);

	int r = eb_keyring_open(eb_cli_ctx, etcd, keyring, config, &info->settings, &store, &why);

	if (r == 0) {
		eb_store_close(all->store);
		all->store = store;
		r = all->visit(store, item, &all->table, all->context, &why);
	}
	if ((r == -ENOENT && !store) || r == EB_E_NAMESPACE_GONE) /* since it was listed */
		return 0;
	if (eb_unanswered(r))
		return eb_error_wrap(err, eb_error_copy(err, r, &why), "namespace %s", info->name);
	why.code = r;
	eb_json_text(item, "problem", r < 0 ? eb_error_message(&why).text : NULL);
	json_array_append(all->items, item);
	if (all->status == EB_EXIT_DONE || r == EB_E_CORRUPT)
		all->status = eb_exit_status_of(r);
	return 0;
}

int eb_all_namespaces_visit(struct eb_cli *cli, struct eb_all_namespaces *all, struct eb_error *err)
{
	EB_CLEANUP(eb_namespace_list_clear) struct eb_namespace_list list = { 0 };
	EB_AUTO_FREE const char **other_keys = NULL;
	struct eb_target *target = NULL;
	struct eb_etcd *etcd = NULL;

	if (eb_cli_has(cli, "namespace") || eb_cli_argument(cli, 0))
		return eb_error_set(err, -EINVAL, "-A covers every namespace whole; leave out %s",
				    eb_cli_argument(cli, 0) ? "PATH" : "--namespace");

	int r = list_other_keys(cli, &other_keys, err);

	if (r == 0)
		r = eb_cli_target(cli, &target, err);
	if (r == 0 && target->store.key_file)
		r = eb_cli_check_key(target->store.key_file, err);
	if (r == 0)
		r = eb_cli_etcd(cli, &etcd, err);
	if (r == 0)
		r = eb_namespace_list(eb_cli_ctx, etcd, target->store.prefix, &list, err);
	if (r != 0)
		return r;

	/* No content is saved, so a plain namespace in the place of an encrypted one learns none.
	 */
	const struct eb_keyring keyring = { .more_key_files = other_keys, .any_plain = true };

	all->items = json_array();
	all->table = eb_table_new(all->headings);
	for (size_t i = 0; r == 0 && i < list.count; i++)
		r = visit_one(all, etcd, &keyring, target->store, &list.items[i], err);
	return r;
}

int eb_all_namespaces_report(const struct eb_cli *cli, const struct eb_all_namespaces *all,
			     const char *none)
{
	if (eb_cli_has(cli, "json"))
		eb_json_print(all->items);
	else if (all->table.cell_count > all->table.columns)
		eb_table_print(&all->table);
	else if (all->status == EB_EXIT_DONE)
		eb_remark("%s", none);
	for (size_t i = 0; i < json_array_size(all->items); i++) {
		const json_t *item = json_array_get(all->items, i);
		const char *problem = json_string_value(json_object_get(item, "problem"));

		if (problem)
			eb_remark("etcdblob: namespace %s: %s",
				  json_string_value(json_object_get(item, "namespace")), problem);
	}
	return (int)all->status;
}
