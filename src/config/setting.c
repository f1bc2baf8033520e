#include "config/setting.h"

#include "config/ini.h"

static const struct {
	const char *name;
	const char *variable;
	bool is_path;
} settings[EB_SETTING_COUNT] = {
	[EB_SETTING_ENDPOINTS] = { "endpoints", "ETCDCTL_ENDPOINTS", false },
	[EB_SETTING_CACERT] = { "cacert", "ETCDCTL_CACERT", true },
	[EB_SETTING_CERT] = { "cert", "ETCDCTL_CERT", true },
	[EB_SETTING_KEY] = { "key", "ETCDCTL_KEY", true },
	[EB_SETTING_USER] = { "user", "ETCDCTL_USER", false },
	[EB_SETTING_PASSWORD] = { "password", "ETCDCTL_PASSWORD", false },
	[EB_SETTING_PASSWORD_FILE] = { "password-file", "ETCDBLOB_PASSWORD_FILE", true },
	[EB_SETTING_QUOTA] = { "quota", "ETCDBLOB_QUOTA", false },
	[EB_SETTING_PRIVATE] = { "private", NULL, false },
	[EB_SETTING_NAMESPACE] = { "namespace", "ETCDBLOB_NAMESPACE", false },
	[EB_SETTING_PREFIX] = { "prefix", "ETCDBLOB_PREFIX", false },
	[EB_SETTING_KEY_FILE] = { "key-file", "ETCDBLOB_KEY_FILE", true },
	[EB_SETTING_TIMEOUT] = { "timeout", "ETCDBLOB_TIMEOUT", false },
	[EB_SETTING_WRITE_RATE] = { "write-rate", "ETCDBLOB_WRITE_RATE", false },
	[EB_SETTING_LEASE] = { "lease", "ETCDBLOB_LEASE", false },
};

const char *eb_setting_name(enum eb_setting setting)
{
	return settings[setting].name;
}

const char *eb_setting_variable(enum eb_setting setting)
{
	return settings[setting].variable;
}

bool eb_setting_is_path(enum eb_setting setting)
{
	return settings[setting].is_path;
}

bool eb_setting_find(const char *name, enum eb_setting *setting)
{
	for (enum eb_setting each = 0; each < EB_SETTING_COUNT; each++) {
		if (eb_ini_key_is(name, settings[each].name)) {
			*setting = each;
			return true;
		}
	}
	return false;
}

void eb_setting_values_set(struct eb_setting_values *values, enum eb_setting setting,
			   const char *text)
{
	eb_secret_set((char **)&values->of[setting], text);
}

void eb_setting_values_clear(struct eb_setting_values *values)
{
	for (enum eb_setting each = 0; each < EB_SETTING_COUNT; each++)
		eb_setting_values_set(values, each, NULL);
}
