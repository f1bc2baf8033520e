/* clients.h - the server's connections, of which the stalled give way to the working.
 *
 * C1  At the limit, a new connection takes the place of one that has stalled: a stranger's if there
 *     is one, else an idle one, and only then one with a user's request under way.
 * C2  An upload that is slow by its client's doing does not count against the turns of large ones.
 * C3  Time that we spend, as in waiting for etcd, is never held against a client.
 */
#pragma once
#include "server/exchange.h"

struct eb_clients;

struct eb_clients *eb_clients_new(struct eb_service *service);

/* Once the daemon has stopped. Accepts NULL. */
void eb_clients_free(struct eb_clients *clients);

/* The limit for libmicrohttpd, which counts a dropped connection until its thread has ended. */
unsigned eb_clients_hard_limit(const struct eb_clients *clients);

/* libmicrohttpd's callbacks, with the clients as their first argument. They pass on to request.h.
 */
enum MHD_Result eb_clients_admit(void *clients, const struct sockaddr *address, socklen_t size);
void eb_clients_track(void *clients, struct MHD_Connection *connection, void **context,
		      enum MHD_ConnectionNotificationCode event);
enum MHD_Result eb_clients_handle(void *clients, struct MHD_Connection *connection, const char *url,
				  const char *method, const char *version, const char *data,
				  size_t *size, void **request);
void eb_clients_end_request(void *clients, struct MHD_Connection *connection, void **request,
			    enum MHD_RequestTerminationCode how);
