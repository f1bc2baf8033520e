#include "etcd/status.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

#define NO_CONNECTION "failed to connect to all addresses"
#define REMEDY_SIZE "etcd's --max-request-bytes and --max-txn-ops must be at least their defaults"

struct rule {
	const char *phrase; /* a part of the status text */
	enum eb_cause cause;
	int code;
	bool may_have_applied;
	const char *reason; /* NULL: the text itself */
	const char *remedy;
};

/* The first that matches counts. Texts are steadier than codes across versions of etcd. */
static const struct rule rules[] = {
	{ "certificate verify failed", EB_CAUSE_MISMATCH, -EACCES, false,
	  "its certificate is not trusted", REMEDY_CA },
	{ "is not in peer certificate", EB_CAUSE_MISMATCH, -EACCES, false,
	  "its certificate is for another name", REMEDY_NAME },
	{ EB_RPC_NO_ADDRESS, EB_CAUSE_UNRESOLVED, -ETIMEDOUT, false, "host not found",
	  "check the name in --endpoints" },
	{ NO_CONNECTION, EB_CAUSE_UNREACHABLE, -ETIMEDOUT, false, NULL, REMEDY_REACH },
	{ "empty address list", EB_CAUSE_UNREACHABLE, -ETIMEDOUT, false, "cannot connect",
	  REMEDY_REACH },

	{ "etcdserver: no leader", EB_CAUSE_NO_LEADER, -ETIMEDOUT, false, NULL, REMEDY_QUORUM },
	{ "etcdserver: too many requests", EB_CAUSE_STALLED, -ETIMEDOUT, false, NULL, REMEDY_WAIT },
	{ "etcdserver: not capable", EB_CAUSE_STALLED, -ETIMEDOUT, false, NULL, REMEDY_WAIT },
	{ "not supported for learner", EB_CAUSE_STALLED, -ETIMEDOUT, false,
	  "the member is a learner", "name voting members in --endpoints" },

	{ "invalid auth token", EB_CAUSE_CREDENTIALS, -EACCES, false, NULL,
	  "check that all members have the same --auth-token" },
	{ "revision of auth store is old", EB_CAUSE_CREDENTIALS, -EACCES, false, NULL,
	  "try again once users and roles have stopped changing" },
	{ "revision in header is old", EB_CAUSE_CREDENTIALS, -EACCES, false, NULL,
	  "try again once users and roles have stopped changing" },
	{ "user name is empty", EB_CAUSE_REFUSED, -EACCES, false, "it requires a user",
	  "give --user and a password, or a --cert that names one" },
	{ "authentication failed", EB_CAUSE_REFUSED, -EACCES, false, "wrong user name or password",
	  "check --user and --password" },
	{ "authentication is not enabled", EB_CAUSE_REFUSED, -ENOTSUP, false, NULL, NULL },
	{ "permission denied", EB_CAUSE_REFUSED, -EACCES, false, "permission denied",
	  "check --prefix and --namespace, or have the user's role granted this access" },

	{ "database space exceeded", EB_CAUSE_REFUSED, -ENOSPC, true, "it is out of space", NULL },
	{ "requested lease not found", EB_CAUSE_REFUSED, EB_E_LEASE_LOST, false,
	  "the lease has expired", NULL },
	{ "revision has been compacted", EB_CAUSE_REFUSED, EB_E_COMPACTED, false,
	  "the revision has been compacted", NULL },
	{ "is a future revision", EB_CAUSE_REFUSED, EB_E_COMPACTED, false,
	  "the revision is in the future", NULL },
	{ "request is too large", EB_CAUSE_REFUSED, -E2BIG, false, NULL, REMEDY_SIZE },
	{ "too many operations", EB_CAUSE_REFUSED, -E2BIG, false, NULL, REMEDY_SIZE },
	{ "grpc: received message larger", EB_CAUSE_REFUSED, -E2BIG, false, "request is too large",
	  REMEDY_SIZE },
	{ "message larger than max", EB_CAUSE_REFUSED, -E2BIG, true, "its reply is too large",
	  NULL },
	{ "corrupt cluster", EB_CAUSE_REFUSED, -EIO, true, "its CORRUPT alarm is up",
	  "replace the damaged member, then disarm the alarm" },
};

static struct rule rule_for_status(enum eb_rpc_code rpc_code, const char *text)
{
	bool from_etcd = strstr(text, "etcdserver: ") != NULL;

	switch (rpc_code) {
	case EB_RPC_INVALID_ARGUMENT:
		return (struct rule){ .cause = EB_CAUSE_REFUSED, .code = -EINVAL };
	case EB_RPC_PERMISSION_DENIED:
	case EB_RPC_UNAUTHENTICATED:
		return (struct rule){ .cause = EB_CAUSE_REFUSED, .code = -EACCES };
	case EB_RPC_UNIMPLEMENTED:
		return (struct rule){ .cause = EB_CAUSE_MISMATCH,
				      .code = -EPROTO,
				      .reason = "it does not serve etcd's v3 API",
				      .remedy = REMEDY_NOT_ETCD };
	case EB_RPC_DEADLINE_EXCEEDED:
		return (struct rule){ NULL, EB_CAUSE_STALLED, -ETIMEDOUT,
				      true, "no answer",      REMEDY_WAIT };
	case EB_RPC_UNAVAILABLE:
	case EB_RPC_INTERNAL:
	case EB_RPC_CANCELLED:
		if (!from_etcd)
			return (struct rule){ NULL, EB_CAUSE_BROKEN,   -ETIMEDOUT,
					      true, "connection lost", REMEDY_REACH };
		break;
	default:
		break;
	}
	return (struct rule){ NULL, EB_CAUSE_STALLED, -ETIMEDOUT, true, NULL, REMEDY_WAIT };
}

static struct rule rule_for(enum eb_rpc_code rpc_code, const char *text)
{
	/* Only while connecting: later, such garbage may stand in place of a write's answer. */
	if (strstr(text, NO_CONNECTION) &&
	    (strstr(text, "parsing HTTP/2") || strstr(text, "http1.x server")))
		return (struct rule){ .cause = EB_CAUSE_MISMATCH,
				      .code = -EPROTO,
				      .reason = "something other than etcd answers there",
				      .remedy = REMEDY_NOT_ETCD };
	for (size_t i = 0; i < EB_COUNT(rules); i++)
		if (strstr(text, rules[i].phrase))
			return rules[i];
	return rule_for_status(rpc_code, text);
}

/* gRPC and etcd both put what matters after their last colon. */
static const char *gist(const char *text)
{
	for (const char *colon; (colon = strstr(text, ": "));)
		text = colon + 2;
	return *text ? text : "no reason given";
}

struct eb_attempt_status eb_status_classify(enum eb_rpc_code rpc_code, const char *text)
{
	if (rpc_code == EB_RPC_OK)
		return (struct eb_attempt_status){ .cause = EB_CAUSE_NONE,
						   .may_have_applied = true };

	struct rule rule = rule_for(rpc_code, text);
	struct eb_attempt_status status = eb_status_make(rule.cause, rule.code, rule.remedy, "%s",
							 rule.reason ? rule.reason : gist(text));

	if (islower((unsigned char)status.reason[1]))
		status.reason[0] = (char)tolower((unsigned char)status.reason[0]);
	status.may_have_applied = rule.may_have_applied;
	return status;
}

struct eb_attempt_status eb_status_make(enum eb_cause cause, int code, const char *remedy,
					const char *format, ...)
{
	struct eb_attempt_status status = { .cause = cause, .code = code, .remedy = remedy };
	va_list arguments;

	va_start(arguments, format);
	(void)vsnprintf(status.reason, sizeof(status.reason), format, arguments);
	va_end(arguments);
	return status;
}

int eb_status_report(const struct eb_attempt_status *status, const char *endpoint,
		     struct eb_error *err)
{
	return eb_error_advise(err, status->code,
			       status->code == -ENOSPC ? EB_REMEDY_DISARM : EB_REMEDY_NONE,
			       "etcd at %s: %s%s%s", endpoint, status->reason,
			       status->remedy ? "; " : "", status->remedy ? status->remedy : "");
}
