/* etcdctl.h - the variables of etcdctl that are not settings of ours.
 *
 * Those that choose a cluster, an identity or a level of security are honoured or refused. Those
 * about output, timeouts and sizes mean nothing here.
 */
#pragma once
#include "config/setting.h"

#define EB_DISCOVERY_VARIABLE "ETCDCTL_DISCOVERY_SRV"

/* Sets *endpoints, for the caller to free, if discovery is asked for. */
int eb_etcdctl_discover(bool needs_tls, char **endpoints, struct eb_error *err);

/* -EINVAL, naming the variable, if one asks for what the settings would not do. */
int eb_etcdctl_check(const struct eb_setting_values *values, struct eb_error *err);
