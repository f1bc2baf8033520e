/* setting.h - the connection settings. Each has one name, as an option and as a config key. */
#pragma once
#include "base/error.h"

enum eb_setting {
	/* Which etcd, and who we are to it. */
	EB_SETTING_ENDPOINTS,
	EB_SETTING_CACERT,
	EB_SETTING_CERT,
	EB_SETTING_KEY,
	EB_SETTING_USER,
	EB_SETTING_PASSWORD,
	EB_SETTING_PASSWORD_FILE,
	EB_SETTING_QUOTA,
	EB_SETTING_PRIVATE, /* only in a context: "true" lets us compact and defragment that etcd */

	/* What to do there. */
	EB_SETTING_NAMESPACE,
	EB_SETTING_PREFIX,
	EB_SETTING_KEY_FILE,
	EB_SETTING_TIMEOUT,
	EB_SETTING_WRITE_RATE,
	EB_SETTING_LEASE,
	EB_SETTING_COUNT,
};

/* Each setting's text, or NULL where it is not set. */
struct eb_setting_values {
	const char *of[EB_SETTING_COUNT];
};

const char *eb_setting_name(enum eb_setting setting);
const char *eb_setting_variable(enum eb_setting setting); /* of the environment, or NULL */
bool eb_setting_is_path(enum eb_setting setting);

/* Ignores letter case, and takes '_' for '-'. */
bool eb_setting_find(const char *name, enum eb_setting *setting);

/* Replaces a value that its holder owns with a copy of `text`, or NULL, and wipes the old one. */
void eb_setting_values_set(struct eb_setting_values *values, enum eb_setting setting,
			   const char *text);
void eb_setting_values_clear(struct eb_setting_values *values);
