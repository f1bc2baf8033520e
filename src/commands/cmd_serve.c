#include <errno.h>
#include <malloc.h>

#include "cli/cli.h"
#include "commands/home.h"
#include "server/server.h"

#define DEFAULT_MAX_BODY EB_GIB

enum {
	DEFAULT_CONNECTIONS = 128,
	MOST_CONNECTIONS = 10000,
	DEFAULT_IDLE_MS = 60000,
	MOST_IDLE_MS = 86400000,
};

static int read_limits(const struct eb_cli *cli, struct eb_server_config *config,
		       struct eb_error *err)
{
	uint64_t connections = DEFAULT_CONNECTIONS;
	int64_t idle_ms = DEFAULT_IDLE_MS;
	int r = eb_cli_number(cli, "max-connections", 1, MOST_CONNECTIONS, &connections, err);

	config->max_body = DEFAULT_MAX_BODY;
	if (r == 0)
		r = eb_cli_size(cli, "max-body", &config->max_body, err);
	if (r == 0)
		r = eb_cli_duration(cli, "idle-timeout", &idle_ms, err);
	if (r == 0)
		r = eb_cli_duration(cli, "max-lock-age", &config->max_lock_age_ms, err);
	if (r < 0)
		return r;
	if (config->max_body == 0)
		return eb_error_set(err, -EINVAL,
				    "--max-body cannot be 0; give a size such as 1GiB");
	if (idle_ms < 1000 || idle_ms > MOST_IDLE_MS)
		return eb_error_set(err, -EINVAL, "--idle-timeout must be from 1s to 24h");
	config->max_connections = (unsigned)connections;
	config->idle_seconds = (unsigned)((idle_ms + 999) / 1000);
	return 0;
}

static int read_config(const struct eb_cli *cli, struct eb_server_config *config,
		       struct eb_error *err)
{
	*config = (struct eb_server_config){
		.listen =
			eb_cli_has(cli, "listen") ? eb_cli_value(cli, "listen") : EB_DEFAULT_LISTEN,
		.auth_file = eb_cli_value(cli, "auth-file"),
		.audit_log = eb_cli_value(cli, "audit-log"),
		.tls_cert = eb_cli_value(cli, "tls-cert"),
		.tls_key = eb_cli_value(cli, "tls-key"),
		.allow_plain_http = eb_cli_has(cli, "allow-plain-http"),
	};
	if (!config->auth_file)
		return eb_error_set(
			err, -EINVAL,
			"serve needs --auth-file; 'etcdblob passwd FILE USER' makes one");
	if (!config->tls_cert != !config->tls_key)
		return eb_error_set(err, -EINVAL, "give --tls-cert and --tls-key together");
	return read_limits(cli, config, err);
}

/* With a thread for each connection, glibc would keep each one's freed buffers to itself. */
static void return_freed_memory(void)
{
#ifdef __GLIBC__
	mallopt(M_ARENA_MAX, 2);
	mallopt(M_MMAP_THRESHOLD, 1024 * 1024);
#endif
}

static int run_serve(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_cli_home_clear) struct eb_home home = { 0 };
	EB_AUTO(eb_server_free) struct eb_server *server = NULL;
	struct eb_server_config config;
	int r = read_config(cli, &config, err);

	return_freed_memory();
	eb_cli_reload_on_hangup();
	if (r == 0)
		r = eb_server_new(&config, &server, err);
	if (r == 0)
		r = eb_cli_home(cli, &home, err);
	if (r == 0)
		r = eb_cli_plain_namespaces(cli, &home, err);

	struct eb_keyring keyring = eb_home_keyring(&home);

	return r != 0 ? r
		      : eb_server_run(eb_cli_ctx, server, home.etcd, &home.store, &keyring, err);
}

static const struct eb_option options[] = {
	{ "auth-file", 0, "FILE", "The users, as 'etcdblob passwd' writes them; required",
	  EB_LOCAL_FILE },
	{ "audit-log", 0, "FILE",
	  "Log each request here, not to standard error; - is standard output", EB_LOCAL_FILE },
	{ "listen", 0, "HOST:PORT", "Where to listen; the default is " EB_DEFAULT_LISTEN,
	  EB_PLAIN },
	{ "tls-cert", 0, "FILE", "Serve HTTPS with this certificate chain", EB_LOCAL_FILE },
	{ "tls-key", 0, "FILE", "The key of that certificate", EB_LOCAL_FILE },
	{ "allow-plain-http", 0, NULL, "Listen beyond loopback without TLS", EB_PLAIN },
	EB_OTHER_KEY_OPTION,
	EB_PLAIN_NAMESPACE_OPTION,
	{ "max-lock-age", 0, "TIME", "Free locks that are older; by default none is", EB_PLAIN },
	{ "max-body", 0, "SIZE", "The largest state to accept; the default is 1GiB", EB_PLAIN },
	{ "max-connections", 0, "N", "Connections at once; the default is 128", EB_PLAIN },
	{ "idle-timeout", 0, "TIME", "Drop a silent connection; the default is 1m", EB_PLAIN },
	{ 0 },
};

const struct eb_command eb_cmd_serve[] = {
	{
		.name = "serve",
		.summary = "Serve states to Terraform, and their history to browsers",
		.description =
			"A state's address is /NAMESPACE/PATH, for reading, saving, locking "
			"and unlocking alike. Its file, history and locks are the ones that a "
			"mount sees. The server keeps nothing of its own, so several can run "
			"side by side.\n"
			"A browser finds each state's runs and diffs at /. /healthz and /metrics "
			"need no "
			"password. Renewed users, certificates and keys are picked up by "
			"themselves, and "
			"SIGHUP makes that happen at once.",
		.options = options,
		.examples = EB_EXAMPLES({ "serve --local --auth-file users", "Serve on loopback" },
					{ "serve --auth-file users --listen :8733 --tls-cert s.crt "
					  "--tls-key s.key",
					  "Serve other hosts" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_SERVICE,
		.run = run_serve,
	},
	{ 0 },
};
