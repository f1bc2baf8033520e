/* hosts.h - the addresses of the endpoints' hosts. Each address is an endpoint of its own.
 *
 * H1  A host has as many endpoints as it had addresses at first. An IPv4 and an IPv6 address count
 *     as one, since both are usually the same member's.
 * H2  A failed endpoint has its host looked up again. It keeps its address while the host has that,
 *     and takes turns with any that no other endpoint has. No two endpoints share an address.
 * H3  The system's resolver cannot be interrupted, so it runs on threads that nobody joins.
 *
 * Safe from any thread.
 */
#pragma once
#include "etcd/endpoint.h"

struct eb_hosts;

/* Looks up every name, for at most `wait_ms`, and repeats the items that have several addresses.
 * The list must outlive the result. */
struct eb_hosts *eb_hosts_resolve(struct eb_endpoints *list, int64_t wait_ms);
void eb_hosts_free(struct eb_hosts *hosts); /* accepts NULL */

/* The endpoint with the route that is to be tried now. Its strings last until the hosts are freed.
 * Never waits. */
struct eb_endpoint eb_hosts_choose(struct eb_hosts *hosts, size_t endpoint);

/* H2 */
void eb_hosts_note_failure(struct eb_hosts *hosts, size_t endpoint);
