#include <errno.h>
#include <string.h>

#include "cli/catalog.h"
#include "cli/cli.h"
#include "cli/internal.h"
#include "cluster/cluster.h"

const char *eb_cli_context_name(const struct eb_cli *cli)
{
	const char *flag = eb_cli_value(cli, "context");

	if (flag)
		return flag;
	if (eb_cli_has(cli, "local"))
		return EB_LOCAL_CONTEXT;
	return eb_target_inherited_context();
}

bool eb_cli_names_cluster(const struct eb_cli *cli)
{
	return eb_cli_has(cli, "endpoints") || eb_cli_context_name(cli);
}

static int resolve_local(struct eb_cli *cli, struct eb_target_request request, bool to_connect,
			 struct eb_error *err)
{
	EB_AUTO_FREE char *endpoint = NULL;
	const char *context = eb_cli_value(cli, "context");

	if (context && strcasecmp(context, EB_LOCAL_CONTEXT) != 0)
		return eb_error_set(err, -EINVAL,
				    "--local and --context name two clusters; keep one");
	request.context = EB_LOCAL_CONTEXT;

	/* Once with a stand-in, so that a bad setting is refused before etcd is started. */
	request.local_endpoint = "";

	int r = eb_target_resolve(&request, &cli->target, err);

	if (!to_connect)
		return r;
	eb_target_clear(&cli->target);
	if (r == 0)
		r = eb_cluster_ensure_local(eb_cli_ctx, &endpoint, err);
	request.local_endpoint = endpoint;
	return r < 0 ? r : eb_target_resolve(&request, &cli->target, err);
}

static int ask_for_password(struct eb_target *target, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf password = { 0 };
	EB_AUTO_FREE char *question = eb_format("Password for etcd user %s", target->etcd.user);
	int r = eb_prompt_password(question, &password, err);

	if (r == -ENOTTY)
		return eb_error_set(
			err, -EINVAL,
			"user '%s' has no password, and there is no terminal to ask on; "
			"give --password-file",
			target->etcd.user);
	if (r == 0)
		eb_target_set_password(target, eb_buf_text(&password));
	return r;
}

static int resolve(struct eb_cli *cli, bool to_connect, struct eb_error *err)
{
	struct eb_target_request request = { .context = eb_cli_context_name(cli),
					     .environment = true };
	struct eb_option_list options =
		eb_options_of(cli->invocation.command, EB_CONNECTION_OPTIONS);

	for (enum eb_setting each = 0; each < EB_SETTING_COUNT; each++) {
		if (eb_option_named(&options, eb_setting_name(each)))
			request.flags.of[each] = eb_cli_value(cli, eb_setting_name(each));
	}
	if (eb_cli_has(cli, "local") || eb_target_means_local(&request))
		return resolve_local(cli, request, to_connect, err);

	int r = eb_target_resolve(&request, &cli->target, err);

	if (r == 0 && to_connect && cli->target.etcd.user && !cli->target.etcd.password)
		r = ask_for_password(&cli->target, err);
	return r;
}

int eb_cli_offline_config(struct eb_cli *cli, const struct eb_store_config **config,
			  struct eb_error *err)
{
	*config = &cli->target.store;
	return cli->resolved ? 0 : resolve(cli, false, err);
}

int eb_cli_target(struct eb_cli *cli, struct eb_target **target, struct eb_error *err)
{
	int r = cli->resolved ? 0 : resolve(cli, true, err);

	cli->resolved = r == 0;
	if (r < 0)
		eb_target_clear(&cli->target);
	*target = &cli->target;
	return r;
}

int eb_cli_etcd(struct eb_cli *cli, struct eb_etcd **etcd, struct eb_error *err)
{
	struct eb_target *target = NULL;
	int r = eb_cli_target(cli, &target, err);

	if (r == 0 && !cli->etcd)
		r = eb_etcd_open(&target->etcd, &cli->etcd, err);
	*etcd = cli->etcd;
	return r;
}

int eb_cli_store(struct eb_cli *cli, enum eb_access access, struct eb_store **store,
		 struct eb_error *err)
{
	struct eb_etcd *etcd = NULL;
	int r = eb_cli_etcd(cli, &etcd, err);

	if (r == 0 && !cli->store) {
		struct eb_store_config config = cli->target.store;

		config.read_only = access == EB_ACCESS_READ;
		config.create = access == EB_ACCESS_CREATE;
		r = eb_store_open(eb_cli_ctx, etcd, &config, &cli->store, err);
	}
	*store = cli->store;
	return r;
}

void eb_cli_disconnect(struct eb_cli *cli)
{
	eb_store_close(cli->store);
	eb_etcd_close(cli->etcd);
	eb_target_clear(&cli->target);
}
