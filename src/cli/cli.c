#include "cli/cli.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>

#include "base/text.h"
#include "cli/catalog.h"
#include "cli/internal.h"

enum eb_exit_status eb_exit_status_of(int code)
{
	switch (code) {
	case 0:
		return EB_EXIT_DONE;
	case -EINVAL:
	case -ENAMETOOLONG:
		return EB_EXIT_USAGE;
	case -ENOENT:
		return EB_EXIT_NOT_FOUND;
	case EB_E_CONFLICT:
	case EB_E_CONTENDED:
	case EB_E_COLLECTED:
	case EB_E_NAMESPACE_GONE:
	case EB_E_CLAIMED:
	case EB_E_NOT_REGULAR:
	case EB_E_LOCKED:
	case EB_E_HELD:
	case EB_E_HOLD_CYCLE:
	case -EEXIST:
	case -ENOLCK:
	case -EBUSY:
		return EB_EXIT_CONFLICT;
	case -ENOSPC:
	case -EDQUOT:
		return EB_EXIT_NO_SPACE;
	case EB_E_CORRUPT:
		return EB_EXIT_DAMAGED;
	default:
		return EB_EXIT_FAILED;
	}
}

const char *eb_cli_argument(const struct eb_cli *cli, size_t index)
{
	return index < cli->invocation.argument_count ? cli->invocation.arguments[index] : NULL;
}

static const struct eb_option *declared(const struct eb_cli *cli, const char *name)
{
	struct eb_option_list options = eb_options_of(cli->invocation.command, EB_ALL_OPTIONS);

	return eb_option_named(&options, name);
}

static const struct eb_given *find(const struct eb_cli *cli, const char *option, size_t index)
{
	assert(declared(cli, option));
	return eb_invocation_find(&cli->invocation, option, index);
}

bool eb_cli_has(const struct eb_cli *cli, const char *option)
{
	return find(cli, option, 0) != NULL;
}

const char *eb_cli_value_at(const struct eb_cli *cli, const char *option, size_t index)
{
	const struct eb_given *given = find(cli, option, index);

	return given ? given->value : NULL;
}

const char *eb_cli_value(const struct eb_cli *cli, const char *option)
{
	size_t last = 0;

	while (find(cli, option, last + 1))
		last++;
	return eb_cli_value_at(cli, option, last);
}

static int blame(const char *option, int r, struct eb_error *err)
{
	return r < 0 ? eb_error_wrap(err, r, "--%s", option) : 0;
}

int eb_cli_number(const struct eb_cli *cli, const char *option, uint64_t least, uint64_t most,
		  uint64_t *value, struct eb_error *err)
{
	const char *text = eb_cli_value(cli, option);
	int r = text ? eb_parse_u64(text, value, err) : 0;

	if (!text || r < 0)
		return blame(option, r, err);
	if (*value < least)
		return eb_error_set(err, -EINVAL, "--%s must be at least %" PRIu64, option, least);
	if (*value > most)
		return eb_error_set(err, -EINVAL, "--%s must be at most %" PRIu64, option, most);
	return 0;
}

int eb_cli_size(const struct eb_cli *cli, const char *option, uint64_t *bytes, struct eb_error *err)
{
	const char *text = eb_cli_value(cli, option);

	return text ? blame(option, eb_parse_size(text, bytes, err), err) : 0;
}

int eb_cli_duration(const struct eb_cli *cli, const char *option, int64_t *ms, struct eb_error *err)
{
	const char *text = eb_cli_value(cli, option);

	return text ? blame(option, eb_parse_duration(text, ms, err), err) : 0;
}

int eb_cli_add_option(struct eb_cli *cli, const char *option, const char *value,
		      struct eb_error *err)
{
	const struct eb_option *found = declared(cli, option);

	if (!found)
		return eb_error_set(err, -ENOENT, "unknown option '%s'", option);
	return eb_invocation_add(&cli->invocation, found, value, err);
}

enum eb_log_level eb_cli_log_level(const struct eb_cli *cli)
{
	enum eb_log_level level =
		cli->invocation.command->flags & EB_COMMAND_SERVICE ? EB_LOG_INFO : EB_LOG_WARNING;
	const char *text = eb_cli_value(cli, "log-level");

	if (text)
		(void)eb_log_parse_level(text, &level, NULL);
	return level;
}
