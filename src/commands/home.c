#include "commands/home.h"

#include <string.h>

#include "cli/cli.h"
#include "store/namespace/keyfile.h"

int eb_cli_check_key(const char *path, struct eb_error *err)
{
	EB_AUTO(eb_master_key_free) struct eb_master_key *key = NULL;

	return path ? eb_keyfile_load(path, &key, err) : 0;
}

int eb_cli_home(struct eb_cli *cli, struct eb_home *home, struct eb_error *err)
{
	struct eb_target *target = NULL;
	const char **keys = NULL;
	size_t count = 0;
	int r = eb_cli_target(cli, &target, err);

	do {
		const char *path = eb_cli_value_at(cli, "other-key-file", count);

		EB_PUSH(keys, count, path);
		r = r < 0 ? r : eb_cli_check_key(path, err);
	} while (keys[count - 1]);
	*home = (struct eb_home){ .store = target->store, .more_key_files = keys };
	if (r == 0)
		r = eb_cli_check_key(target->store.key_file, err);
	return r < 0 ? r : eb_cli_etcd(cli, &home->etcd, err);
}

static int check_pattern(const char *pattern, struct eb_error *err)
{
	EB_AUTO_FREE char *name = eb_strdup(pattern);

	for (char *star = strchr(name, '*'); star; star = strchr(star, '*'))
		*star = 'x';

	int r = eb_namespace_check_name(name, err);

	return r < 0 ? eb_error_wrap(err, r, "--plain-namespace takes one name each time") : 0;
}

int eb_cli_plain_namespaces(const struct eb_cli *cli, struct eb_home *home, struct eb_error *err)
{
	const char **names = NULL;
	size_t count = 0;
	int r = 0;

	do {
		const char *name = eb_cli_value_at(cli, "plain-namespace", count);

		EB_PUSH(names, count, name);
		r = r == 0 && name ? check_pattern(name, err) : r;
	} while (names[count - 1]);
	home->plain_namespaces = names;
	return r;
}

void eb_cli_home_clear(struct eb_home *home)
{
	free((void *)home->plain_namespaces);
	free((void *)home->more_key_files);
	*home = (struct eb_home){ 0 };
}
