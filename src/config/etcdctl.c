#include "config/etcdctl.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "config/discovery.h"
#include "etcd/endpoint.h"

/* Each is harmless beside the setting that took its place. All but the first are of API version 2.
 */
static const struct {
	const char *variable;
	enum eb_setting instead;
} unsupported[] = {
	{ "ETCDCTL_AUTH_JWT_TOKEN", EB_SETTING_USER }, { "ETCDCTL_USERNAME", EB_SETTING_USER },
	{ "ETCDCTL_ENDPOINT", EB_SETTING_ENDPOINTS },  { "ETCDCTL_PEERS", EB_SETTING_ENDPOINTS },
	{ "ETCDCTL_CA_FILE", EB_SETTING_CACERT },      { "ETCDCTL_CERT_FILE", EB_SETTING_CERT },
	{ "ETCDCTL_KEY_FILE", EB_SETTING_KEY },
};

/* NULL if it is unset or blank. The caller frees it. */
static char *read_variable(const char *name)
{
	EB_AUTO_FREE char *value = eb_strdup(getenv(name));

	return value && *eb_trim(value) ? EB_TAKE(value) : NULL;
}

/* Whether a switch is set to anything but its default. Go also reads "t" and "f". */
static bool is_switched(const char *name, bool usual)
{
	EB_AUTO_FREE char *text = read_variable(name);
	bool value = usual;

	if (!text || strcasecmp(text, usual ? "t" : "f") == 0)
		return false;
	return eb_parse_bool(text, &value, NULL) < 0 || value != usual;
}

int eb_etcdctl_discover(bool needs_tls, char **endpoints, struct eb_error *err)
{
	EB_AUTO_FREE char *domain = read_variable(EB_DISCOVERY_VARIABLE);
	EB_AUTO_FREE char *suffix = read_variable("ETCDCTL_DISCOVERY_SRV_NAME");
	EB_CLEANUP(eb_buf_clear) struct eb_buf found = { 0 };

	if (!domain)
		return 0;
	if (is_switched("ETCDCTL_INSECURE_DISCOVERY", true))
		return eb_error_set(err, -EINVAL,
				    "ETCDCTL_INSECURE_DISCOVERY is not supported: a certificate is "
				    "checked for its host, not for the domain; unset it and give "
				    "--cacert, or give --endpoints");

	int r = eb_discover_endpoints(domain, suffix, needs_tls, &found, err);

	if (r < 0)
		return eb_error_wrap(err, r, EB_DISCOVERY_VARIABLE);
	*endpoints = eb_strdup(eb_buf_text(&found));
	return 0;
}

int eb_etcdctl_check(const struct eb_setting_values *values, struct eb_error *err)
{
	const char *const *of = values->of;
	EB_CLEANUP(eb_endpoints_clear) struct eb_endpoints list = { 0 };
	size_t secure = 0;

	for (size_t i = 0; i < EB_COUNT(unsupported); i++) {
		const char *value = getenv(unsupported[i].variable);

		if (value && *value && !of[unsupported[i].instead])
			return eb_error_set(err, -EINVAL,
					    "%s is not supported; set %s, or unset it",
					    unsupported[i].variable,
					    eb_setting_variable(unsupported[i].instead));
	}

	/* A bad list is reported on connecting. */
	(void)eb_endpoints_parse(
		of[EB_SETTING_ENDPOINTS] ? of[EB_SETTING_ENDPOINTS] : EB_DEFAULT_ENDPOINT,
		of[EB_SETTING_CACERT] || of[EB_SETTING_CERT] || of[EB_SETTING_KEY], &list, NULL);
	for (size_t i = 0; i < list.count; i++)
		secure += list.items[i].tls;
	if (secure > 0 && is_switched("ETCDCTL_INSECURE_SKIP_TLS_VERIFY", false))
		return eb_error_set(err, -EINVAL,
				    "ETCDCTL_INSECURE_SKIP_TLS_VERIFY is not supported: etcd's "
				    "certificate is always checked; unset it, and give --cacert");
	if (secure < list.count && is_switched("ETCDCTL_INSECURE_TRANSPORT", true))
		return eb_error_set(err, -EINVAL,
				    "ETCDCTL_INSECURE_TRANSPORT is not supported; write https:// "
				    "in the endpoints, or unset it");
	return 0;
}
