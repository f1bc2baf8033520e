#include "etcd/client.h"

#include <assert.h>
#include <errno.h>

#include "etcd/call.h"
#include "etcd/identity.h"

#define DEFAULT_TIMEOUT_MS 30000
#define LOOKUP_WAIT_MS 3000
#define MAX_TIMEOUT_MS (INT64_C(365) * 24 * 3600 * 1000)

int64_t eb_etcd_timeout_ms(const struct eb_etcd *etcd)
{
	return etcd->timeout_ms;
}

int64_t eb_etcd_failing_since_ms(const struct eb_etcd *etcd)
{
	return etcd->failing_since_ms;
}

void eb_etcd_set_timeout(struct eb_etcd *etcd, int64_t timeout_ms)
{
	etcd->timeout_ms = timeout_ms > 0 ? EB_MIN(timeout_ms, MAX_TIMEOUT_MS) : DEFAULT_TIMEOUT_MS;
	etcd->hurried = etcd->transport != NULL;
}

static const char *given(const char *text)
{
	return text && *text ? text : NULL;
}

static int configure_tls(struct eb_etcd *etcd, const struct eb_etcd_config *config,
			 struct eb_error *err)
{
	bool wanted = false;

	for (size_t i = 0; i < etcd->endpoints.count; i++)
		wanted |= etcd->endpoints.items[i].tls;
	if (!wanted)
		return 0;
	if (!given(config->cert) != !given(config->key))
		return eb_error_set(err, -EINVAL, "--cert and --key go together; give %s as well",
				    given(config->cert) ? "--key" : "--cert");
	etcd->tls_files.cacert = eb_absolute_path(given(config->cacert));
	etcd->tls_files.cert = eb_absolute_path(given(config->cert));
	etcd->tls_files.key = eb_absolute_path(given(config->key));
	return eb_tls_load(&etcd->tls_files, &etcd->tls, err);
}

int eb_etcd_open(const struct eb_etcd_config *config, struct eb_etcd **out, struct eb_error *err)
{
	EB_AUTO(eb_etcd_close) struct eb_etcd *etcd = EB_NEW(struct eb_etcd);
	bool has_tls_files = given(config->cacert) || given(config->cert) || given(config->key);

	pthread_mutex_init(&etcd->lock, NULL);
	pthread_cond_init(&etcd->login_ended, NULL);
	eb_etcd_set_timeout(etcd, config->timeout_ms);

	int r = eb_endpoints_parse(config->endpoints ? config->endpoints : EB_DEFAULT_ENDPOINT,
				   has_tls_files, &etcd->endpoints, err);

	if (r == 0)
		r = configure_tls(etcd, config, err);
	if (r < 0)
		return r;
	if (given(config->user)) {
		etcd->user = eb_strdup(config->user);
		etcd->password = eb_strdup(config->password ? config->password : "");
		etcd->password_file = eb_strdup(config->password_file);
	}
	etcd->hosts = eb_hosts_resolve(&etcd->endpoints, EB_MIN(LOOKUP_WAIT_MS, etcd->timeout_ms));
	etcd->transport = eb_transport_new();
	*out = EB_TAKE(etcd);
	return 0;
}

void eb_etcd_close(struct eb_etcd *etcd)
{
	if (!etcd)
		return;
	for (size_t i = 0; i < etcd->endpoints.count; i++)
		eb_connection_release(etcd->connections[i]);
	if (etcd->transport)
		eb_transport_free(etcd->transport);
	eb_secret_set(&etcd->password, NULL);
	free(etcd->password_file);
	free(etcd->user);
	free(etcd->oldest_key);
	free(etcd->tls_files.cacert);
	free(etcd->tls_files.cert);
	free(etcd->tls_files.key);
	eb_tls_clear(&etcd->tls);
	eb_hosts_free(etcd->hosts);
	eb_endpoints_clear(&etcd->endpoints);
	pthread_cond_destroy(&etcd->login_ended);
	pthread_mutex_destroy(&etcd->lock);
	free(etcd);
}

uint64_t eb_etcd_epoch(const struct eb_etcd *etcd)
{
	uint64_t connection_count = etcd->connection_count;

	return connection_count > 0 ? connection_count - 1 : 0;
}

struct eb_etcd_traffic eb_etcd_traffic(const struct eb_etcd *etcd)
{
	return (struct eb_etcd_traffic){ etcd->calls, etcd->bytes_sent, etcd->bytes_received };
}

static struct eb_call *txn_call(struct eb_etcd *etcd, const struct eb_txn *txn)
{
	struct eb_call *call = EB_NEW(struct eb_call);
	struct eb_txn_shape shape = eb_txn_shape(txn);

	assert(!shape.reads_past || !eb_txn_has_writes(txn)); /* see txn.h */
	eb_call_init(
		call, etcd,
		(struct eb_request){
			.method = EB_METHOD("KV", "Txn"),
			.response_type = &etcdserverpb__txn_response__descriptor,
			.message = eb_txn_encode(txn),
			.writes = eb_txn_has_writes(txn),
			.leaderless = shape.serializable_gets == shape.then_ops + shape.else_ops,
		});
	call->shape = shape;
	return call;
}

struct eb_call *eb_etcd_txn_start(const struct eb_ctx *ctx, struct eb_etcd *etcd,
				  const struct eb_txn *txn)
{
	struct eb_call *call = txn_call(etcd, txn);

	eb_call_begin(ctx, call);
	return call;
}

bool eb_call_ready(struct eb_call *call)
{
	return !call->attempt.rpc || eb_rpc_wait(call->attempt.rpc, 0);
}

void eb_call_abandon(struct eb_call *call)
{
	if (!call)
		return;
	eb_call_clear(call);
	free(call);
}

EB_DEFINE_AUTO(struct eb_call, eb_call_abandon)

int eb_call_finish(const struct eb_ctx *ctx, struct eb_call *call, struct eb_reply **reply,
		   struct eb_error *err)
{
	EB_AUTO(eb_call_abandon) struct eb_call *owned = call;
	EB_AUTO(eb_reply_free) struct eb_reply *answer = NULL;
	Etcdserverpb__TxnResponse *response = NULL;
	int r = eb_call_complete(ctx, owned, &response, err);

	if (r < 0)
		return r;
	if (response->header)
		call->attempt.etcd->term = response->header->raft_term;
	r = eb_reply_adopt(response, call->shape, &answer, err);
	if (r < 0)
		return r;
	eb_identity_note_keys(call->attempt.etcd, answer);
	answer->resent = call->in_doubt;
	if (reply)
		*reply = EB_TAKE(answer);
	return 0;
}

int eb_etcd_txn(const struct eb_ctx *ctx, struct eb_etcd *etcd, const struct eb_txn *txn,
		struct eb_reply **reply, struct eb_error *err)
{
	return eb_call_finish(ctx, txn_call(etcd, txn), reply, err);
}

int eb_etcd_get(const struct eb_ctx *ctx, struct eb_etcd *etcd, struct eb_get get,
		struct eb_reply **reply, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };

	eb_txn_get(&txn, get);
	return eb_etcd_txn(ctx, etcd, &txn, reply, err);
}
