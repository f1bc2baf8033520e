#include <errno.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/output.h"
#include "store/namespace/keyfile.h"

static int run_keygen(struct eb_cli *cli, struct eb_error *err)
{
	EB_AUTO(eb_master_key_free) struct eb_master_key *key = NULL;
	EB_AUTO(json_decref) json_t *object = json_object();
	const char *path = eb_cli_argument(cli, 0);

	if (!*path || strcmp(path, "-") == 0)
		return eb_error_set(err, -EINVAL, "a key is never printed; name a file for it");

	int r = eb_keyfile_create(path, &key, err);

	if (r < 0)
		return r;
	if (!eb_cli_has(cli, "json")) {
		eb_remark("Wrote key %s to %s. Keep a copy: nothing that it encrypts can be read "
			  "without it.",
			  eb_master_key_fingerprint(key), path);
		return 0;
	}
	eb_json_text(object, "file", path);
	eb_json_text(object, "key_fingerprint", eb_master_key_fingerprint(key));
	eb_json_print(object);
	return 0;
}

const struct eb_command eb_cmd_keygen[] = {
	{
		.name = "keygen",
		.summary = "Make a key for encrypted namespaces",
		.description = "Writes a new random key to FILE, which only you can read. It never "
			       "overwrites a file. Keep a copy somewhere safe: without the key, "
			       "nothing that it encrypts can be read.",
		.arguments = EB_ARGUMENTS({ "FILE", "Where to write the key", EB_LOCAL_FILE }),
		.examples = EB_EXAMPLES({ "keygen vault.key", "Make a key" }),
		.flags = EB_COMMAND_JSON,
		.run = run_keygen,
	},
	{ 0 },
};
