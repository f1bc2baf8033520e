/* request.c - a request is admitted on its headers, takes in its body, and only then acts.
 *
 * Q1  A missing namespace is made only for a body that has passed its checks, or that has grown
 *     too large to keep in memory until then.
 * Q2  POST and DELETE may be a client's lock and unlock methods, so a small body is held back
 *     until it is known not to be lock info.
 * Q3  An UNLOCK reads nothing before its body has come, since a lock that this server remembers is
 *     released in one call.
 */
#include "server/request.h"

#include <errno.h>
#include <string.h>

#include "base/system.h"
#include "base/text.h"
#include "server/access.h"
#include "server/route.h"
#include "terraform/lock_info.h"

#define LARGE_POST_BYTES (512 * EB_KIB)

/* A client that is cut off as it sends sees a reset and not our answer. So this much of a refused
 * body is read and dropped. */
#define ANONYMOUS_DRAIN EB_MIB
#define USER_DRAIN (256 * EB_MIB)

enum {
	LARGE_POSTS = 6,
	TURN_WAIT_MS = 15000,
	CLIENT_WENT_AWAY = 499, /* nginx's number; only ever counted and logged */
};

/* What a connection has seen of the state that it last asked about. */
struct connection_memory {
	char *subject;
	struct eb_sighting seen;
};

static int check_size(struct eb_exchange *request, uint64_t size)
{
	bool is_state = request->method == EB_METHOD_POST && !eb_is_routed(request);
	uint64_t limit = is_state ? request->service->config.max_body : EB_LOCK_INFO_MAX;

	if (size <= limit)
		return 0;
	return eb_error_set(&request->err, -EFBIG, "the body is over the limit of %s%s",
			    eb_text_size(limit).text, is_state ? "; raise --max-body" : "");
}

static int read_request(struct eb_exchange *request, const char *url)
{
	const struct eb_address *address = &request->address;
	struct eb_state *state = &request->state;
	enum eb_query_use use = request->method == EB_METHOD_POST ? EB_QUERY_SAVE : EB_QUERY_OTHER;
	int r = eb_address_parse(url, &request->address, &request->err);

	if (request->method == EB_METHOD_GET && !address->is_directory)
		use = EB_QUERY_READ;
	if (r == 0 && request->method != EB_METHOD_GET &&
	    (address->is_directory || address->is_page))
		r = eb_error_set(&request->err, -EINVAL,
				 "a state's address must end in a file's name");
	if (r == 0)
		r = eb_query_read(request->connection, use, &request->query, &request->err);
	state->path = address->path;
	state->author = request->author;
	state->lock_id = request->query.of[EB_PARAMETER_ID];
	state->message = request->query.of[EB_PARAMETER_MESSAGE];
	state->if_match = eb_exchange_header(request, "If-Match");
	state->if_none_match = eb_exchange_header(request, "If-None-Match");
	return r;
}

/* Without `creates`, a missing namespace leaves the store NULL. */
static int open_store(struct eb_exchange *request, bool creates)
{
	if (request->state.store || !request->address.namespace_name[0])
		return 0;

	struct eb_first_use use = { .path = request->address.path,
				    .writes = request->method != EB_METHOD_GET };
	int r = eb_stores_borrow_for(EB_STATE_READS_ONCE(&request->state), request->service->stores,
				     request->address.namespace_name, use, creates,
				     &request->state.store, &request->err);

	return r == -ENOENT && !creates ? 0 : r;
}

/* False if the request has been refused. */
static bool reach_state(struct eb_exchange *request)
{
	return !eb_exchange_failed(request, open_store(request, false)) &&
	       eb_authorize_links(request);
}

static void expire_locks(const struct eb_exchange *request)
{
	if (!request->state.lock_id)
		eb_state_expire_locks(&request->state, request->service->config.max_lock_age_ms);
}

static int start_post(struct eb_exchange *request)
{
	if (request->state.lock_id && !request->state.store)
		return eb_error_set(&request->err, -ENOLCK, "the lock %s is not held",
				    request->state.lock_id);

	int r = request->state.store ? 0
				     : eb_state_check_conditions(&request->state, 0, &request->err);

	if (r == 0)
		r = open_store(request, true);
	if (r < 0)
		return r;
	expire_locks(request);
	return eb_post_start(&request->state, request->announced, &request->upload, &request->err);
}

/* Hands over the body so far. */
static int start_upload(struct eb_exchange *request)
{
	int r = start_post(request);

	/* A lock request does not name its state, so one at a stray address could not be refused
	 * before the run began. It guards nothing here, and the save counts as one with no lock. */
	if (r == -ENOLCK &&
	    eb_stores_have_lock(request->state.ctx, request->service->stores,
				request->address.namespace_name, request->state.lock_id)) {
		request->state.lock_id = NULL;
		r = start_post(request);
	}
	if (r == 0 && request->body.size > 0)
		r = eb_post_write(request->upload, eb_buf_span(&request->body), &request->err);
	eb_buf_clear(&request->body);
	return r;
}

/* Q1, Q2 */
static int start_upload_if_due(struct eb_exchange *request)
{
	bool due = request->state.store
			   ? EB_MAX(request->announced, request->received) > EB_LOCK_INFO_MAX
			   : request->received > LARGE_POST_BYTES;

	if (request->method != EB_METHOD_POST || eb_is_routed(request) || request->upload ||
	    !(due || request->state.lock_id))
		return 0;
	return start_upload(request);
}

static int start_checksum(struct eb_exchange *request)
{
	if (!eb_exchange_header(request, "Content-MD5"))
		return 0;
	request->md5 = eb_must(EVP_MD_CTX_new());
	if (!EVP_DigestInit_ex(request->md5, EVP_md5(), NULL))
		return eb_error_set(&request->err, -ENOTSUP,
				    "OpenSSL is set up without MD5, which Content-MD5 needs");
	return 0;
}

static void recall_connection(struct eb_exchange *request)
{
	static const char *const proxy_headers[] = { "Forwarded", "Via", "X-Forwarded-For",
						     "X-Forwarded-Proto", "X-Real-IP" };
	struct connection_memory *memory =
		MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
			->socket_context;
	char *subject = eb_format("%s:%s/%s", request->author, request->address.namespace_name,
				  request->address.path);

	if (!memory->subject || strcmp(memory->subject, subject) != 0)
		memory->seen = (struct eb_sighting){ 0 };
	free(memory->subject);
	memory->subject = subject;
	request->state.seen = &memory->seen;
	for (size_t i = 0; i < EB_COUNT(proxy_headers); i++)
		request->state.proxied |= eb_exchange_header(request, proxy_headers[i]) != NULL;
}

static bool is_unlock(const struct eb_exchange *request)
{
	return request->method == EB_METHOD_UNLOCK && !eb_is_routed(request);
}

static void admit(struct eb_exchange *request, const char *url, const char *method)
{
	const char *length = eb_exchange_header(request, "Content-Length");
	const char *encoding = eb_exchange_header(request, "Content-Encoding");

	request->verb = eb_format("%.16s", method);
	request->url = eb_format("%.*s", EB_PATH_MAX, url);
	(void)eb_url_decode(request->url);
	if (length)
		(void)eb_parse_u64(length, &request->announced, NULL);
	request->drain = eb_authenticate(request) ? USER_DRAIN : ANONYMOUS_DRAIN;
	if (request->refusal || eb_exchange_failed(request, read_request(request, url)) ||
	    !eb_authorize(request))
		return;
	recall_connection(request);
	if (request->method == EB_METHOD_OTHER)
		eb_exchange_refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED, "no such method");
	else if (request->method == EB_METHOD_GET && request->announced > 0)
		eb_exchange_refuse(request, MHD_HTTP_BAD_REQUEST,
				   "a GET has no body; lock with LOCK or POST");
	else if (encoding && strcasecmp(encoding, "identity") != 0)
		eb_exchange_refuse(request, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
				   "send the body unencoded");
	else if (!eb_exchange_failed(request, check_size(request, request->announced)) &&
		 !eb_exchange_failed(request, start_checksum(request)) &&
		 (is_unlock(request) || reach_state(request)))
		(void)eb_exchange_failed(request, start_upload_if_due(request));
}

static enum MHD_Result take_headers(struct eb_exchange *request, const char *url,
				    const char *method)
{
	request->view = request->method == EB_METHOD_GET ? eb_public_view(url) : NULL;
	if (request->view)
		return MHD_YES;
	admit(request, url, method);
	if (request->refusal &&
	    (request->announced > request->drain || eb_exchange_header(request, "Expect")))
		return eb_respond_with_refusal(request);
	return MHD_YES;
}

/* A large upload holds some megabytes, and more at once are no faster, so they take turns. The
 * wait is bounded, or a few stalled clients could hold up the rest for good. */
static void await_turn(struct eb_exchange *request)
{
	struct eb_service *service = request->service;
	int64_t deadline = eb_monotonic_ms() + TURN_WAIT_MS;

	while (service->large_posts++ >= LARGE_POSTS && !service->abandon &&
	       eb_monotonic_ms() < deadline) {
		service->large_posts--;
		eb_sleep_ms(10);
	}
	request->has_turn = true;
}

static enum MHD_Result take_body(struct eb_exchange *request, struct eb_span bytes)
{
	request->received += bytes.size;
	request->service->metrics.received_bytes += bytes.size;
	if (request->refusal ||
	    eb_exchange_failed(request, check_size(request, request->received))) {
		if (bytes.size > request->drain)
			return MHD_NO;
		request->drain -= bytes.size;
		return MHD_YES;
	}
	if (request->received > LARGE_POST_BYTES && !request->has_turn)
		await_turn(request);
	if (request->md5)
		EVP_DigestUpdate(request->md5, bytes.data, bytes.size);
	if (request->upload)
		(void)eb_exchange_failed(request,
					 eb_post_write(request->upload, bytes, &request->err));
	else
		eb_buf_append(&request->body, bytes.data, bytes.size);
	if (!request->refusal)
		(void)eb_exchange_failed(request, start_upload_if_due(request));
	return MHD_YES;
}

static int check_checksum(struct eb_exchange *request)
{
	uint8_t digest[EVP_MAX_MD_SIZE];
	uint8_t text[2 * EVP_MAX_MD_SIZE];
	unsigned size = 0;

	if (!request->md5)
		return 0;

	EB_AUTO_FREE char *claimed = eb_trim(eb_strdup(eb_exchange_header(request, "Content-MD5")));

	EVP_DigestFinal_ex(request->md5, digest, &size);
	EVP_EncodeBlock(text, digest, (int)size);
	if (strcmp(claimed, (const char *)text) != 0)
		return eb_error_set(&request->err, -EINVAL,
				    "the body does not match its Content-MD5; nothing changed");
	return 0;
}

/* Q2. Leaves the method that is meant, and for a lock the address of its state. False if the user
 * may not use that. */
static bool interpret(struct eb_exchange *request)
{
	enum eb_body_kind body = eb_body_kind_of(eb_buf_span(&request->body));
	size_t suffix = eb_address_lock_suffix(&request->address);

	if (request->method == EB_METHOD_POST && !request->upload &&
	    request->received <= EB_LOCK_INFO_MAX &&
	    (suffix ? body != EB_BODY_STATE : body == EB_BODY_LOCK_INFO))
		request->method = EB_METHOD_LOCK;
	/* Terraform's force-unlock has no body, but unlike its removal it has a checksum. */
	if (request->method == EB_METHOD_DELETE && (suffix || request->received || request->md5))
		request->method = EB_METHOD_UNLOCK;
	if (!suffix || (request->method != EB_METHOD_LOCK && request->method != EB_METHOD_UNLOCK))
		return true;
	request->address.path[strlen(request->address.path) - suffix] = '\0';
	return eb_authorize(request) && eb_authorize_links(request);
}

static int save(struct eb_exchange *request)
{
	if (request->received == 0)
		return eb_error_set(&request->err, -EINVAL,
				    "the body is empty; use DELETE to remove a state");

	int r = request->upload ? 0 : start_upload(request);

	return r < 0 ? r : eb_post_finish(request->upload, &request->generation, &request->err);
}

static int lock(struct eb_exchange *request)
{
	EB_CLEANUP(eb_lock_clear) struct eb_lock checked = { 0 };
	struct eb_span info = eb_buf_span(&request->body);
	int r = eb_lock_info_parse(info, &checked, &request->err); /* Q1 */

	if (r == 0)
		r = open_store(request, true);
	if (r < 0)
		return r;
	expire_locks(request);
	return eb_state_lock(&request->state, info, request->service->config.max_body,
			     &request->err);
}

static int change_state(struct eb_exchange *request)
{
	if (request->method == EB_METHOD_POST)
		return save(request);
	if (request->method == EB_METHOD_LOCK)
		return lock(request);
	if (request->state.store)
		expire_locks(request);
	if (request->method == EB_METHOD_DELETE)
		return eb_state_delete(&request->state, &request->err);
	if (!request->state.store) /* with no namespace, there is nothing to unlock */
		return 0;
	return eb_state_unlock(&request->state, eb_buf_span(&request->body), &request->err);
}

/* Q3. Returns 1 if that has done what the request asks. */
static int unlock_known(struct eb_exchange *request)
{
	struct eb_stores *stores = request->service->stores;
	struct eb_state state = request->state;

	/* A remembered directory may have been moved out of the user's grants. */
	if (eb_grants_divide(&request->grants, request->address.namespace_name))
		return 0;
	state.store = eb_stores_borrow_open(stores, request->address.namespace_name);
	if (!state.store)
		return 0;

	int r = eb_state_unlock_known(&state, eb_buf_span(&request->body), &request->err);

	eb_stores_give_back(state.ctx, stores, state.store);
	return r;
}

/* False if the request has been refused. */
static bool carry_out(struct eb_exchange *request)
{
	if (is_unlock(request) && !request->state.store) {
		int r = unlock_known(request);

		if (r != 0)
			return !eb_exchange_failed(request, EB_MIN(r, 0));
		if (!reach_state(request))
			return false;
	}
	return !eb_exchange_failed(request, change_state(request));
}

static enum MHD_Result act(struct eb_exchange *request)
{
	if (request->view)
		return request->view(request);
	if (request->refusal || eb_exchange_failed(request, check_checksum(request)))
		return eb_respond_with_refusal(request);
	if (eb_is_routed(request))
		return eb_route(request);
	if (!interpret(request) || !carry_out(request))
		return eb_respond_with_refusal(request);
	return eb_respond_with(request, MHD_HTTP_OK, "text/plain", "");
}

static struct eb_exchange *request_new(struct eb_service *service,
				       struct MHD_Connection *connection, const char *method)
{
	struct eb_exchange *request = EB_NEW(struct eb_exchange);

	request->service = service;
	request->connection = connection;
	request->method = eb_method_of(method);
	request->started_ms = eb_monotonic_ms();
	service->metrics.in_flight++;
	request->state.ctx = &service->ctx;
	request->state.began_ns = eb_monotonic_ns();
	return request;
}

enum MHD_Result eb_request_handle(void *service, struct MHD_Connection *connection, const char *url,
				  const char *method, const char *version, const char *data,
				  size_t *size, void **request)
{
	unsigned idle_seconds = ((struct eb_service *)service)->config.idle_seconds;
	enum MHD_Result result;

	(void)version;
	/* Time that we spend waiting for etcd is not the client's idleness. */
	MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
	if (!*request) {
		*request = request_new(service, connection, method);
		result = take_headers(*request, url, method);
	} else if (*size > 0) {
		result = take_body(*request, eb_span_of(data, *size));
		*size = 0;
	} else {
		result = act(*request);
	}
	MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, idle_seconds);
	return result;
}

void eb_request_end(void *service, struct MHD_Connection *connection, void **request,
		    enum MHD_RequestTerminationCode how)
{
	struct eb_service *shared = service;
	struct eb_exchange *ended = *request;

	(void)connection;
	(void)how;
	if (!ended)
		return;
	if (!ended->answered)
		eb_exchange_record(ended, ended->refusal ? ended->refusal : CLIENT_WENT_AWAY);
	eb_post_free(ended->upload);
	eb_reader_close(ended->reader);
	if (ended->has_turn)
		shared->large_posts--;
	if (ended->state.store)
		eb_stores_give_back(ended->state.ctx, shared->stores, ended->state.store);
	EVP_MD_CTX_free(ended->md5);
	eb_buf_clear(&ended->body);
	free(ended->verb);
	free(ended->url);
	free(ended->user);
	eb_grants_clear(&ended->grants);
	free(ended->author);
	eb_query_clear(&ended->query);
	free(ended);
	*request = NULL;
	shared->metrics.in_flight--;
}

void eb_request_track_connection(void *unused, struct MHD_Connection *connection, void **context,
				 enum MHD_ConnectionNotificationCode event)
{
	struct connection_memory *memory = *context;

	(void)unused;
	(void)connection;
	if (event == MHD_CONNECTION_NOTIFY_STARTED) {
		*context = EB_NEW(struct connection_memory);
	} else if (memory) {
		free(memory->subject);
		free(memory);
	}
}
