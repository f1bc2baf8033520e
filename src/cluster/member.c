#include "cluster/member.h"

#include <inttypes.h>
#include <openssl/sha.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "cluster/certificate.h"

#define PEER_HOST "peer"
#define PEER_SOCKET PEER_HOST ":0"
#define CHECKSUM_FILE "inputs.sha256"
#define CA_FILE "../../../ca/ca.crt" /* relative, so that the state folder may be moved */
#define INPUT_LIMIT EB_MIB

/* The CA is shared, so a member also demands these of its own cluster's peers and clients. */
static char *peer_name(const struct eb_plan *plan)
{
	return eb_format("etcdblob-peer-%s", plan->id);
}

static char *client_name(const struct eb_plan *plan)
{
	return eb_format("client-%s.etcdblob.invalid", plan->id);
}

static void write_socket_flags(struct eb_buf *config)
{
	const struct eb_member_urls urls = {
		.listen = "unix://" EB_CLIENT_SOCKET,
		.advertise = "unix://" EB_CLIENT_SOCKET,
		.peer_host = "unix://" PEER_HOST,
		.peer_ports = &(uint16_t){ 0 },
		.member_count = 1,
	};

	eb_process_url_flags(&urls, 0, config);
}

/* Peers stay on loopback, so their addresses, which etcd stores, never change. */
static void write_network_flags(const struct eb_cluster_spec *spec, size_t member,
				struct eb_buf *config)
{
	const struct eb_plan *plan = &spec->plan;
	const struct eb_reach *reach = &spec->reach;
	uint16_t port = eb_plan_client_port(plan, member);
	EB_AUTO_FREE char *advertised = eb_https_url(reach->advertised, port);
	EB_CLEANUP(eb_buf_clear) struct eb_buf listen = { 0 };
	uint16_t peers[EB_CLUSTER_MAX_MEMBERS];

	for (size_t i = 0; i < reach->address_count; i++) {
		EB_AUTO_FREE char *url = eb_https_url(reach->addresses[i], port);

		eb_buf_printf(&listen, "%s%s", i ? "," : "", url);
	}
	for (size_t i = 0; i < plan->member_count; i++)
		peers[i] = eb_plan_peer_port(plan, i);

	const struct eb_member_urls urls = { eb_buf_text(&listen), advertised,
					     "https://" EB_LOOPBACK, peers, plan->member_count };

	eb_process_url_flags(&urls, member, config);
}

static void write_tls_flags(const struct eb_plan *plan, struct eb_buf *config)
{
	EB_AUTO_FREE char *client = client_name(plan);
	EB_AUTO_FREE char *peer = peer_name(plan);

	eb_buf_printf(config,
		      "--cert-file=server.crt\n--key-file=server.key\n"
		      "--client-cert-auth=true\n--trusted-ca-file=" CA_FILE "\n"
		      "--client-cert-allowed-hostname=%s\n"
		      "--peer-cert-file=peer.crt\n--peer-key-file=peer.key\n"
		      "--peer-client-cert-auth=true\n--peer-trusted-ca-file=" CA_FILE "\n"
		      "--peer-cert-allowed-cn=%s\n",
		      client, peer);
}

/* Every write stays in memory until a snapshot covers it, and so do the last few that a slow
 * follower may ask for; one that is further behind is sent the whole database. A write has up to
 * 1 MiB. Without the flag, etcd keeps 5,000, and frequent snapshots would gain nothing. */
static void write_memory_bounds(const struct eb_cluster_spec *spec, struct eb_buf *config)
{
	const char *catch_up_flag = spec->program.catch_up_flag;
	int snapshot_count = catch_up_flag ? 25 : 100;

	eb_buf_printf(config, "--snapshot-count=%d\n--max-wals=2\n",
		      spec->snapshot_at_once ? 1 : snapshot_count);
	if (catch_up_flag)
		eb_buf_printf(config, "%s=%d\n", catch_up_flag,
			      spec->plan.member_count == 1 ? 5 : 100);
	/* By default Go lets the heap grow to twice what is in use. */
	eb_buf_printf(config, "GOGC=50\n");
}

static void write_bounds(const struct eb_cluster_spec *spec, struct eb_buf *config)
{
	eb_buf_printf(config, "--quota-backend-bytes=%" PRIu64 "\n", spec->plan.quota);
	eb_buf_printf(config, "--auto-compaction-mode=periodic\n--auto-compaction-retention=5m\n");
	write_memory_bounds(spec, config);
	/* Where etcd cannot rotate its log it gets no warnings, which can come many a second. */
	if (spec->program.rotates_log)
		eb_buf_printf(config,
			      "--log-level=warn\n--log-outputs=" EB_ETCD_LOG "\n"
			      "--enable-log-rotation=true\n"
			      "--log-rotation-config-json={\"maxsize\":1,\"maxbackups\":1}\n");
	else
		eb_buf_printf(config, "--log-level=error\n");
}

static bool file_holds(const char *path, struct eb_span content)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf stored = { 0 };

	return eb_file_read(path, INPUT_LIMIT, &stored, NULL) == 0 &&
	       eb_span_equal(eb_buf_span(&stored), content);
}

static int prepare_config(const struct eb_cluster_spec *spec, size_t member, const char *folder,
			  struct eb_error *err)
{
	const struct eb_plan *plan = &spec->plan;
	EB_AUTO_FREE char *path = eb_format("%s/" EB_CONFIG_FILE, folder);
	EB_CLEANUP(eb_buf_clear) struct eb_buf config = { 0 };

	/* Naming the version makes an upgrade of etcd a changed input. */
	eb_buf_printf(&config, EB_CONFIG_HEADING "%s. `etcdblob cluster up` rewrites this file.\n",
		      spec->program.version);
	eb_buf_printf(&config, "--name=m%zu\n--initial-cluster-token=%s\n", member + 1, plan->id);
	if (plan->secured) {
		write_network_flags(spec, member, &config);
		write_tls_flags(plan, &config);
	} else {
		write_socket_flags(&config);
	}
	/* A lone member's election is only a delay at its start. Among several, pre-vote keeps one
	 * that comes back from deposing the leader. */
	eb_buf_printf(&config, "%s\n--enable-grpc-gateway=false\n--logger=zap\n",
		      plan->member_count == 1 ? "--heartbeat-interval=50\n--election-timeout=250"
					      : "--pre-vote=true");
	write_bounds(spec, &config);
	if (file_holds(path, eb_buf_span(&config)))
		return 0;
	return eb_file_replace(path, eb_buf_span(&config), 0600, err);
}

static int prepare_certificates(const struct eb_cluster_spec *spec, const struct eb_ca *ca,
				const char *folder, bool renew, struct eb_error *err)
{
	EB_AUTO_FREE char *server = eb_format("etcdblob-server-%s", spec->plan.name);
	EB_AUTO_FREE char *peer = peer_name(&spec->plan);
	char *const loopback[] = { EB_LOOPBACK };
	const struct eb_certificate_request requests[] = {
		{ folder, "server", server, "serverAuth", spec->reach.names, spec->reach.name_count,
		  renew },
		{ folder, "peer", peer, "serverAuth,clientAuth", loopback, 1, renew },
	};
	int r = eb_ca_ensure(ca, &requests[0], err);

	return r < 0 ? r : eb_ca_ensure(ca, &requests[1], err);
}

static int prepare_client(const struct eb_plan *plan, const struct eb_ca *ca, bool renew,
			  struct eb_error *err)
{
	EB_AUTO_FREE char *name = client_name(plan);
	/* If roles are turned on, etcd takes the common name for the user. */
	const struct eb_certificate_request request = {
		plan->folder, "client", "root", "clientAuth", &name, 1, renew,
	};

	return eb_ca_ensure(ca, &request, err);
}

int eb_members_prepare(const struct eb_cluster_spec *spec, bool renew, struct eb_error *err)
{
	const struct eb_plan *plan = &spec->plan;
	EB_AUTO(eb_ca_close) struct eb_ca *ca = NULL;
	int r = plan->secured ? eb_ca_open(plan->ca_folder, &ca, err) : 0;

	if (r == 0 && ca)
		r = prepare_client(plan, ca, renew, err);
	for (size_t i = 0; i < plan->member_count && r == 0; i++) {
		const char *folder = plan->member_folders[i];

		r = eb_make_private_folder(folder, err);
		if (r == 0 && ca)
			r = prepare_certificates(spec, ca, folder, renew, err);
		if (r == 0)
			r = prepare_config(spec, i, folder, err);
		eb_process_trim_log(folder);
	}
	return r;
}

/* In the form that `sha256sum --check` reads. */
static int list_checksums(const struct eb_plan *plan, const char *folder, struct eb_buf *list,
			  struct eb_error *err)
{
	static const char *const inputs[] = {
		EB_CONFIG_FILE, CA_FILE, "server.crt", "server.key", "peer.crt", "peer.key",
	};

	for (size_t i = 0; i < (plan->secured ? EB_COUNT(inputs) : 1); i++) {
		EB_AUTO_FREE char *path = eb_format("%s/%s", folder, inputs[i]);
		EB_CLEANUP(eb_buf_wipe) struct eb_buf content = { 0 };
		uint8_t digest[SHA256_DIGEST_LENGTH];
		char hex[2 * sizeof(digest) + 1];
		int r = eb_file_read(path, INPUT_LIMIT, &content, err);

		if (r < 0)
			return r;
		SHA256(content.data, content.size, digest);
		eb_hex_encode(digest, sizeof(digest), hex);
		eb_buf_printf(list, "%s  %s\n", hex, inputs[i]);
	}
	return 0;
}

bool eb_member_changed(const struct eb_plan *plan, size_t member)
{
	const char *folder = plan->member_folders[member];
	EB_AUTO_FREE char *path = eb_format("%s/" CHECKSUM_FILE, folder);
	EB_CLEANUP(eb_buf_clear) struct eb_buf list = { 0 };

	return list_checksums(plan, folder, &list, NULL) < 0 ||
	       !file_holds(path, eb_buf_span(&list));
}

static int check_port(const char *address, uint16_t port, struct eb_error *err)
{
	int r = eb_port_check(address, port);

	if (r < 0)
		return eb_error_set(err, r,
				    "cannot listen on %s port %u: %s; free that port and run "
				    "'cluster up' again",
				    address, port, strerror(-r));
	return 0;
}

static int check_ports(const struct eb_cluster_spec *spec, size_t member, struct eb_error *err)
{
	const struct eb_plan *plan = &spec->plan;
	int r = plan->secured ? check_port(EB_LOOPBACK, eb_plan_peer_port(plan, member), err) : 0;

	for (size_t i = 0; i < spec->reach.address_count && r == 0; i++)
		r = check_port(spec->reach.addresses[i], eb_plan_client_port(plan, member), err);
	return r;
}

/* An etcd that was killed, or lost with its host, leaves sockets that the next cannot bind. */
static void remove_sockets(const char *folder)
{
	EB_AUTO_FREE char *client = eb_format("%s/" EB_CLIENT_SOCKET, folder);
	EB_AUTO_FREE char *peer = eb_format("%s/" PEER_SOCKET, folder);

	unlink(client);
	unlink(peer);
}

int eb_member_start(const struct eb_cluster_spec *spec, size_t member, pid_t *child,
		    struct eb_error *err)
{
	const char *folder = spec->plan.member_folders[member];
	EB_AUTO_FREE char *config_path = eb_format("%s/" EB_CONFIG_FILE, folder);
	EB_AUTO_FREE char *list_path = eb_format("%s/" CHECKSUM_FILE, folder);
	EB_CLEANUP(eb_buf_clear) struct eb_buf config = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf list = { 0 };
	int r = check_ports(spec, member, err);

	if (r == 0)
		r = eb_file_read(config_path, INPUT_LIMIT, &config, err);
	if (r == 0)
		r = list_checksums(&spec->plan, folder, &list, err);
	if (r == 0 && !file_holds(list_path, eb_buf_span(&list)))
		r = eb_file_replace(list_path, eb_buf_span(&list), 0600, err);
	if (r < 0)
		return r;
	remove_sockets(folder);

	const struct eb_launch launch = { &spec->program, folder, eb_buf_text(&config), false };

	return eb_process_start(&launch, child, err);
}
