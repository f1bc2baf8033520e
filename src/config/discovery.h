/* discovery.h - endpoints from a domain's SRV records, as etcdctl's --discovery-srv finds them. */
#pragma once
#include "base/buf.h"

/* Appends the endpoints of _etcd-client-ssl._tcp.DOMAIN, with commas. If there is no such record
 * and `needs_tls` is false, those of _etcd-client serve. `suffix` is --discovery-srv-name, or NULL.
 */
int eb_discover_endpoints(const char *domain, const char *suffix, bool needs_tls,
			  struct eb_buf *endpoints, struct eb_error *err);
