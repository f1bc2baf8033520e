/* request.h - answer HTTP requests. libmicrohttpd gives each connection a thread, so these block.
 */
#pragma once
#include <microhttpd.h>

#include "terraform/metrics.h"
#include "terraform/server.h"
#include "terraform/stores.h"
#include "terraform/users.h"

/* What the requests of one server share. */
struct eb_service {
	struct eb_server_config config;
	struct eb_etcd *etcd;
	struct eb_stores *stores;
	struct eb_users *users;
	char *probe_namespace; /* one that our etcd role may read */
	struct eb_metrics metrics;
	atomic_uint large_posts; /* under way */
	atomic_bool abandon;
	struct eb_ctx ctx; /* of every request; `abandon` cancels it */
};

/* libmicrohttpd's access handler and completion callback. Their first argument is the service. */
enum MHD_Result eb_request_handle(void *service, struct MHD_Connection *connection, const char *url,
				  const char *method, const char *version, const char *data,
				  size_t *size, void **request);
void eb_request_end(void *service, struct MHD_Connection *connection, void **request,
		    enum MHD_RequestTerminationCode how);
