/* connection.c - certificates and endpoints. */
#include <errno.h>
#include <string.h>

#include "base/system.h"
#include "doctor/check.h"
#include "etcd/diagnose.h"

#define NOTICE_SECONDS (INT64_C(30) * 24 * 3600)

/* A certificate that is meant to live for days is due only in the last third of them. */
static void grade_dates(struct eb_check *check, const char *kind, const char *name,
			struct eb_validity dates)
{
	int64_t left = dates.until - eb_wall_ns() / EB_NS_PER_SECOND;
	bool due = left < EB_MIN(NOTICE_SECONDS, (dates.until - dates.from) / 3);
	int64_t shown = EB_MIN(dates.until, INT64_MAX / EB_NS_PER_SECOND) * EB_NS_PER_SECOND;

	if (due)
		eb_findings_add(check->findings, "certificates",
				left < 0 ? EB_GRADE_FAULT : EB_GRADE_WARNING,
				"%s %s %s %s; renew it", kind, name,
				left < 0 ? "expired on" : "expires soon, on",
				eb_text_time(shown).text);
	else
		eb_findings_add(check->findings, "certificates", EB_GRADE_OK,
				"%s %s is valid until %s", kind, name, eb_text_time(shown).text);
}

static void grade_key_mode(struct eb_check *check, const char *path)
{
	struct stat status;

	if (path && stat(path, &status) == 0 && (status.st_mode & S_IROTH))
		eb_findings_add(check->findings, "certificates", EB_GRADE_WARNING,
				"every user may read the key %s; chmod 600 it", path);
}

bool eb_check_own_certificates(struct eb_check *check)
{
	const struct eb_etcd_config *config = &check->target->etcd;
	const struct eb_tls_files files = { (char *)config->cacert, (char *)config->cert,
					    (char *)config->key };
	struct eb_error err = { 0 };

	if (!files.cert != !files.key)
		return true; /* opening the client refuses that as wrong usage */
	if (eb_tls_load(&files, &check->tls, &err) < 0) {
		eb_findings_add(check->findings, "certificates", EB_GRADE_FAULT, "%s%s",
				eb_error_message(&err).text,
				strstr(err.cause, "; ") ? ""
							: "; name a file that this user can read");
		return false;
	}
	if (files.cacert)
		grade_dates(check, "the CA in", files.cacert,
			    eb_tls_validity(&check->tls.roots, true));
	if (files.cert)
		grade_dates(check, "the client certificate", files.cert,
			    eb_tls_validity(&check->tls.chain, false));
	grade_key_mode(check, files.key);
	return true;
}

static bool is_on_this_host(const struct eb_endpoint *endpoint)
{
	const char *host = endpoint->host;

	return endpoint->path || strcmp(host, "localhost") == 0 || strcmp(host, "::1") == 0 ||
	       (strncmp(host, "127.", 4) == 0 && !host[strspn(host, "0123456789.")]);
}

void eb_check_server_certificates(struct eb_check *check)
{
	for (size_t i = 0; i < check->member_count; i++) {
		const struct eb_endpoint *endpoint =
			eb_etcd_endpoint(check->etcd, check->members[i].endpoint);
		int64_t deadline_ms = eb_monotonic_ms() + eb_etcd_timeout_ms(check->etcd);
		struct eb_validity dates;

		if (endpoint->tls &&
		    eb_server_validity(check->ctx, endpoint, &check->tls, deadline_ms, &dates))
			grade_dates(check, "the certificate of", endpoint->name, dates);
		else if (endpoint->tls)
			eb_findings_add(check->findings, "certificates", EB_GRADE_SKIPPED,
					"%s did not show its certificate in time", endpoint->name);
		else if (!is_on_this_host(endpoint))
			eb_findings_add(
				check->findings, "certificates", EB_GRADE_WARNING,
				"files and passwords reach %s in plain text; let etcd serve "
				"https, and give --cacert",
				endpoint->name);
	}
}

/* Returns false if the member is of no use. */
static bool grade_member(struct eb_check *check, const struct eb_etcd_status *status)
{
	const char *name = eb_etcd_endpoint_name(check->etcd, status->endpoint);
	const struct eb_etcd_status *first = &check->members[0];

	if (status->cluster_id != first->cluster_id)
		eb_findings_add(check->findings, "endpoint", EB_GRADE_FAULT,
				"%s and %s belong to different clusters; name the members of one "
				"in --endpoints",
				eb_etcd_endpoint_name(check->etcd, first->endpoint), name);
	else if (strstr(status->errors, "CORRUPT"))
		eb_findings_add(check->findings, "endpoint", EB_GRADE_FAULT,
				"%s has its CORRUPT alarm up; replace the damaged member, then "
				"disarm the alarm",
				name);
	else if (status->leader == 0)
		eb_findings_add(check->findings, "endpoint", EB_GRADE_FAULT,
				"%s has no leader; start enough members for a majority, and check "
				"that they reach each other",
				name);
	else
		eb_findings_add(check->findings, "endpoint", EB_GRADE_OK, "%s answers, as %s", name,
				status->leader == status->member_id ? "the leader" : "a follower");
	return check->findings->items[check->findings->count - 1].grade == EB_GRADE_OK;
}

static bool examine_endpoint(struct eb_check *check, size_t endpoint)
{
	struct eb_etcd_status status;
	struct eb_error err = { 0 };
	int r = eb_etcd_status(check->ctx, check->etcd, endpoint, &status, &err);

	/* Some releases keep their status for root. */
	if (r == -EACCES && strstr(err.cause, "permission denied")) {
		eb_findings_add(check->findings, "endpoint", EB_GRADE_OK,
				"%s answers, but tells only root its status",
				eb_etcd_endpoint_name(check->etcd, endpoint));
		return true;
	}
	if (r < 0) {
		eb_findings_add(check->findings, "endpoint", EB_GRADE_FAULT, "%s",
				eb_error_message(&err).text);
		return false;
	}
	EB_PUSH(check->members, check->member_count, status);
	return grade_member(check, &status);
}

bool eb_check_endpoints(struct eb_check *check)
{
	bool usable = false;

	for (size_t i = 0; i < eb_etcd_endpoint_count(check->etcd); i++)
		usable |= examine_endpoint(check, i);
	return usable;
}
