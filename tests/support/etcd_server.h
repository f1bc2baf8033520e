/* etcd_server.h - a real etcd cluster on loopback, for tests.
 *
 * The program is $ETCDBLOB_ETCD, or else `etcd` on the PATH. A supervisor process owns the
 * members, so a forked test may kill and restart those that its runner started, and nothing
 * outlives the tests however they end. Anything that goes wrong here fails the test.
 *
 *	tcase_add_unchecked_fixture(tcase, etcd_fixture_start, etcd_fixture_stop);
 *	...
 *	struct eb_etcd *etcd = etcd_server_connect(etcd_fixture);
 */
#pragma once
#include "etcd/client.h"

struct etcd_server;

/* All zeros is one member with stock limits. */
struct etcd_server_options {
	size_t members;		  /* up to 5 */
	const char *const *flags; /* more arguments for each member, ending in NULL */
	bool tls;		  /* serve https; name the certificates in `flags` */
	bool unix_socket;	  /* serve on unix sockets instead of TCP */
};

/* Returns once every member serves. */
struct etcd_server *etcd_server_start(struct etcd_server_options options);

/* Ends the members and removes their data. Accepts NULL. */
void etcd_server_stop(struct etcd_server *server);
EB_DEFINE_AUTO(struct etcd_server, etcd_server_stop)

const char *etcd_server_endpoints(const struct etcd_server *server); /* all, with commas */
const char *etcd_server_endpoint(const struct etcd_server *server, size_t member);

/* A client of all members, with no credentials. Open it in the test, not in the runner. */
struct eb_etcd *etcd_server_connect(const struct etcd_server *server);

/* Each has taken effect when it returns. */
void etcd_server_kill(struct etcd_server *server, size_t member);
void etcd_server_freeze(struct etcd_server *server, size_t member);
void etcd_server_thaw(struct etcd_server *server, size_t member);

/* Starts a member again with its data and address, killing it first if it runs. Waits until it
 * serves, unless too few members run for that. */
void etcd_server_restart(struct etcd_server *server, size_t member);

/* Waits until there is a leader, and returns which member it is. */
size_t etcd_server_leader(struct etcd_server *server);

/* Runs etcdctl on the cluster with these arguments, which must succeed. */
void etcd_server_ctl(struct etcd_server *server, ...) __attribute__((sentinel));

/* For a lone member: `etcdctl snapshot save`, and a restart from what that last saved. */
void etcd_server_snapshot(struct etcd_server *server);
void etcd_server_restore(struct etcd_server *server);

/* One stock member, shared by the tests of a Check test case. */
extern struct etcd_server *etcd_fixture;
void etcd_fixture_start(void);
void etcd_fixture_stop(void);
