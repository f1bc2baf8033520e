/* request.h - answer HTTP requests. libmicrohttpd gives each connection a thread, so these block.
 */
#pragma once
#include "server/exchange.h"

/* libmicrohttpd's access handler and completion callback. Their first argument is the service. */
enum MHD_Result eb_request_handle(void *service, struct MHD_Connection *connection, const char *url,
				  const char *method, const char *version, const char *data,
				  size_t *size, void **request);
void eb_request_end(void *service, struct MHD_Connection *connection, void **request,
		    enum MHD_RequestTerminationCode how);

/* Its callback for when a connection opens or closes. */
void eb_request_track_connection(void *unused, struct MHD_Connection *connection, void **context,
				 enum MHD_ConnectionNotificationCode event);
