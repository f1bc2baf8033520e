/* cli.h - what a running command can ask for. Use it from the thread that runs the command.
 *
 * Whatever these return belongs to the eb_cli, and lasts until the command has returned.
 * Asking for an option that the command does not declare is a bug, and aborts.
 */
#pragma once
#include "base/log.h"
#include "cli/command.h"
#include "config/target.h"

enum eb_exit_status {
	EB_EXIT_DONE = 0,
	EB_EXIT_FAILED = 1,
	EB_EXIT_USAGE = 2,
	EB_EXIT_NOT_FOUND = 3,
	EB_EXIT_CONFLICT = 4,
	EB_EXIT_NO_SPACE = 5,
	EB_EXIT_DAMAGED = 6,
};

enum eb_exit_status eb_exit_status_of(int code);

/* Arguments count from 0, after the command's own words. One that was left out is NULL. */
const char *eb_cli_argument(const struct eb_cli *cli, size_t index);

/* Options go by their long names. eb_cli_value() gives the last value, or NULL;
 * eb_cli_value_at() gives each in turn, then NULL. */
bool eb_cli_has(const struct eb_cli *cli, const char *option);
const char *eb_cli_value(const struct eb_cli *cli, const char *option);
const char *eb_cli_value_at(const struct eb_cli *cli, const char *option, size_t index);

/* These leave the value alone if the option was not given, so set its default first. */
int eb_cli_number(const struct eb_cli *cli, const char *option, uint64_t least, uint64_t most,
		  uint64_t *value, struct eb_error *err);
int eb_cli_size(const struct eb_cli *cli, const char *option, uint64_t *bytes,
		struct eb_error *err);
int eb_cli_duration(const struct eb_cli *cli, const char *option, int64_t *ms,
		    struct eb_error *err);

/* Acts as if the option had been given, for "-o name=value" and the like. `value` is NULL for an
 * option that takes none. -ENOENT if the command has no such option. */
int eb_cli_add_option(struct eb_cli *cli, const char *option, const char *value,
		      struct eb_error *err);

/* From --log-level, for a command that moves its log elsewhere. */
enum eb_log_level eb_cli_log_level(const struct eb_cli *cli);

/* Asks a yes-or-no question on the terminal, unless --yes was given. -ECANCELED for no; -EINVAL
 * if there is no terminal. */
int eb_cli_confirm(const struct eb_cli *cli, struct eb_error *err, const char *format, ...)
	EB_PRINTF(3, 4);

/* Cancelled by the first SIGINT, SIGTERM or SIGHUP. A second one ends the process. A command that
 * then returns 0 exits with 0. */
extern const struct eb_ctx *const eb_cli_ctx;

/* From now on SIGHUP does not cancel, but calls eb_credentials_reload(). */
void eb_cli_reload_on_hangup(void);

/* Asks on the controlling terminal, without showing the answer. -ENOTTY if there is none. */
int eb_prompt_password(const char *question, struct eb_buf *password, struct eb_error *err);

/* The three steps of connecting. Each takes the earlier ones itself, and does its work once.
 *
 * Resolving may ask for a password and start the local etcd, but leaves no thread behind and does
 * not start gRPC: a command may fork after it. It may also edit the target before connecting. */
int eb_cli_target(struct eb_cli *cli, struct eb_target **target, struct eb_error *err);
int eb_cli_etcd(struct eb_cli *cli, struct eb_etcd **etcd, struct eb_error *err);

/* The namespace and its key, without starting etcd or asking for a password. Call it once, and do
 * not resolve afterwards. */
int eb_cli_offline_config(struct eb_cli *cli, const struct eb_store_config **config,
			  struct eb_error *err);

enum eb_access {
	EB_ACCESS_READ,
	EB_ACCESS_WRITE,
	EB_ACCESS_CREATE, /* write, making the namespace if it is missing */
};

int eb_cli_store(struct eb_cli *cli, enum eb_access access, struct eb_store **store,
		 struct eb_error *err);

/* Whether a flag, or a context named by flag or environment, says which etcd to use. */
bool eb_cli_names_cluster(const struct eb_cli *cli);

/* The context that a flag or the environment names, or NULL. */
const char *eb_cli_context_name(const struct eb_cli *cli);
