/* request.c - a request is admitted on its headers, takes in its body, and only then acts.
 *
 * R1  404 means that there is no state, and nothing else: Terraform would plan from scratch.
 * R2  What may pass is 503, which Terraform tries again.
 * R3  A missing namespace is made only for a body that has passed its checks, or that has grown
 *     too large to keep in memory until then.
 */
#include "terraform/request.h"

#include <errno.h>
#include <netdb.h>
#include <openssl/evp.h>
#include <string.h>

#include "base/log.h"
#include "base/system.h"
#include "store/read/reader.h"
#include "terraform/address.h"
#include "terraform/lock_info.h"
#include "terraform/upload.h"

#define SEND_BLOCK (128 * EB_KIB)
#define LARGE_POST_BYTES (512 * EB_KIB)

/* A client that is cut off as it sends sees a reset and not our answer. So this much of a refused
 * body is read and dropped. */
#define ANONYMOUS_DRAIN EB_MIB
#define USER_DRAIN (256 * EB_MIB)

enum {
	HEALTH_TIMEOUT_MS = 2000,
	LARGE_POSTS = 6,
	TURN_WAIT_MS = 15000,
	CLIENT_WENT_AWAY = 499, /* nginx's number; only ever counted and logged */
};

struct request {
	struct eb_service *service;
	struct MHD_Connection *connection;
	enum eb_method method;
	char *label; /* for the log; NULL for /healthz and /metrics */
	int64_t started_ms;
	bool answered;
	bool has_turn;

	unsigned refusal; /* a status, once it is clear that the request fails */
	struct eb_error err;
	uint64_t drain; /* how much more of a refused body we will read */

	struct eb_address address;
	char *author;
	char *lock_id;
	struct eb_state state;
	uint64_t announced;
	uint64_t received;
	EVP_MD_CTX *md5;
	struct eb_buf body; /* all that no upload has taken */
	struct eb_post *upload;
	struct eb_reader *reader;
};

static const char *header(const struct request *request, const char *name)
{
	return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

static unsigned status_of(int code)
{
	switch (code) {
	case -EINVAL:
	case -ENAMETOOLONG:
	case EB_E_NOT_WHOLE:
		return MHD_HTTP_BAD_REQUEST;
	case EB_E_LOCKED:
		return MHD_HTTP_LOCKED;
	case -ENOLCK:
	case -EISDIR:
	case -ENOTDIR:
	case -ELOOP:
	case -EEXIST:
	case EB_E_CLAIMED:
	case EB_E_NOT_REGULAR:
	case -EBUSY:
	case EB_E_HELD:
		return MHD_HTTP_CONFLICT;
	case -EFBIG:
		return MHD_HTTP_CONTENT_TOO_LARGE;
	case -ENOSPC:
		return MHD_HTTP_INSUFFICIENT_STORAGE;
	case -ETIMEDOUT: /* R2 */
	case EB_E_OUTCOME_UNKNOWN:
	case -EINTR:
	case EB_E_CONFLICT:
	case EB_E_CONTENDED:
	case EB_E_COLLECTED:
	case EB_E_NAMESPACE_GONE:
	case EB_E_CHUNKS_LOST:
	case -ENOENT: /* R1: a directory or namespace that went as we wrote */
		return MHD_HTTP_SERVICE_UNAVAILABLE;
	default:
		return MHD_HTTP_INTERNAL_SERVER_ERROR;
	}
}

static void refuse(struct request *request, unsigned status, const char *message)
{
	request->refusal = status;
	eb_error_set(&request->err, -EINVAL, "%s", message);
}

/* True if the result, whose message is in request->err, is a failure. */
static bool failed(struct request *request, int result)
{
	if (result < 0) {
		request->refusal = status_of(result);
		eb_post_free(EB_TAKE(request->upload));
	}
	return result < 0;
}

static void record(struct request *request, unsigned status)
{
	int64_t elapsed_ms = eb_monotonic_ms() - request->started_ms;
	bool ours = status >= MHD_HTTP_INTERNAL_SERVER_ERROR;

	request->answered = true;
	if (!request->label)
		return;
	eb_metrics_count(&request->service->metrics, request->method, status, elapsed_ms);
	eb_log(ours ? EB_LOG_ERROR : EB_LOG_INFO, "%s %s: %u in %s%s%s", request->author,
	       request->label, status, eb_text_duration(elapsed_ms).text,
	       request->refusal ? ": " : "",
	       request->refusal ? eb_error_message(&request->err).text : "");
}

static enum MHD_Result respond(struct request *request, unsigned status, const char *type,
			       struct MHD_Response *response)
{
	MHD_add_response_header(eb_must(response), "Content-Type", type);
	MHD_add_response_header(response, "Cache-Control", "no-store");
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	if (status == MHD_HTTP_UNAUTHORIZED)
		MHD_add_response_header(response, "WWW-Authenticate",
					"Basic realm=\"etcdblob\", charset=\"UTF-8\"");
	if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
		MHD_add_response_header(response, "Allow",
					"GET, HEAD, POST, PUT, DELETE, LOCK, UNLOCK");
	record(request, status);

	enum MHD_Result result = MHD_queue_response(request->connection, status, response);

	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result respond_with(struct request *request, unsigned status, const char *type,
				    const char *text)
{
	return respond(
		request, status, type,
		MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY));
}

static enum MHD_Result respond_plainly(struct request *request, unsigned status,
				       const char *message)
{
	EB_AUTO_FREE char *escaped = eb_escape(message);
	EB_AUTO_FREE char *line = eb_format("%s\n", escaped);

	return respond_with(request, status, "text/plain; charset=utf-8", line);
}

static enum MHD_Result respond_with_refusal(struct request *request)
{
	bool over_a_lock = request->refusal == MHD_HTTP_LOCKED || request->err.code == -ENOLCK;
	EB_AUTO_FREE char *holder =
		over_a_lock && request->state.store ? eb_state_holder(&request->state) : NULL;

	if (holder)
		return respond_with(request, MHD_HTTP_LOCKED, "application/json", holder);
	if (request->refusal == MHD_HTTP_LOCKED) /* R2: the holder has just let go */
		request->refusal = MHD_HTTP_SERVICE_UNAVAILABLE;
	return respond_plainly(request, request->refusal, eb_error_message(&request->err).text);
}

static enum MHD_Result respond_with_health(struct request *request)
{
	struct eb_service *service = request->service;
	int r = eb_stores_probe(EB_CTX_WITH_TIMEOUT(request->state.ctx, HEALTH_TIMEOUT_MS),
				service->stores, service->probe_namespace, &request->err);

	if (r == 0)
		return respond_plainly(request, MHD_HTTP_OK, "ok");
	eb_log(EB_LOG_WARNING, "not healthy: %s", eb_error_message(&request->err).text);
	return respond_plainly(request, MHD_HTTP_SERVICE_UNAVAILABLE, "etcd cannot be read");
}

static enum MHD_Result respond_with_metrics(struct request *request)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf page = { 0 };

	eb_metrics_write(&request->service->metrics, eb_etcd_traffic(request->service->etcd),
			 &page);
	return respond_with(request, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
			    eb_buf_text(&page));
}

/* A failure here cuts the connection short of Content-Length, which the client takes as one. */
static ssize_t send_block(void *context, uint64_t offset, char *out, size_t size)
{
	struct request *request = context;
	ssize_t got = eb_reader_read(request->state.ctx, request->reader, out, size, offset,
				     &request->err);

	if (got <= 0) {
		eb_log(EB_LOG_ERROR, "%s %s: cut short: %s", request->author, request->label,
		       eb_error_message(&request->err).text);
		return MHD_CONTENT_READER_END_WITH_ERROR;
	}
	request->service->metrics.sent_bytes += (uint64_t)got;
	return got;
}

static enum MHD_Result respond_with_state(struct request *request)
{
	struct eb_store *store = request->state.store;
	struct eb_name name;
	char first;
	int r = store ? eb_state_resolve(&request->state, false, &name, &request->err) : -ENOENT;

	if (r == 0)
		r = eb_reader_open(request->state.ctx, store->io, &name, 0, &request->reader,
				   &request->err);
	if (r == -ENOENT)
		return respond_plainly(request, MHD_HTTP_NOT_FOUND, "no such state");
	/* So that damage at the start, and any in a small state, still gets a status. */
	if (r == 0)
		r = (int)eb_reader_read(request->state.ctx, request->reader, &first, 1, 0,
					&request->err);
	if (failed(request, r))
		return respond_with_refusal(request);
	return respond(request, MHD_HTTP_OK, "application/json",
		       MHD_create_response_from_callback(eb_reader_size(request->reader),
							 SEND_BLOCK, send_block, request, NULL));
}

static void authenticate(struct request *request, const char *peer, bool has_address)
{
	char *password = NULL;
	char *user = MHD_basic_auth_get_username_password(request->connection, &password);
	enum eb_admission access = EB_STRANGER;

	if (user && password) {
		access = eb_users_check(request->service->users, user, password,
					request->address.namespace_name);
		explicit_bzero(password, strlen(password));
	}
	/* A refused user name stays out of the log: it may be a misplaced password. */
	request->author = access == EB_STRANGER ? eb_strdup(peer) : eb_format("%s@%s", user, peer);
	request->drain = access == EB_STRANGER ? ANONYMOUS_DRAIN : USER_DRAIN;
	MHD_free(user);
	MHD_free(password);
	if (access == EB_STRANGER)
		refuse(request, MHD_HTTP_UNAUTHORIZED, "wrong or missing user name or password");
	else if (!has_address)
		request->refusal = MHD_HTTP_BAD_REQUEST;
	else if (access == EB_FORBIDDEN)
		refuse(request, MHD_HTTP_FORBIDDEN, "this user may not use that namespace");
}

static void name_peer(struct MHD_Connection *connection, char *out, socklen_t size)
{
	const union MHD_ConnectionInfo *info =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS);
	socklen_t length = info->client_addr->sa_family == AF_INET ? sizeof(struct sockaddr_in)
								   : sizeof(struct sockaddr_in6);

	if (getnameinfo(info->client_addr, length, out, size, NULL, 0, NI_NUMERICHOST) != 0)
		out[0] = '\0';
}

static int check_size(struct request *request, uint64_t size)
{
	bool is_state = request->method == EB_METHOD_POST;
	uint64_t limit = is_state ? request->service->config.max_body : EB_LOCK_INFO_MAX;

	if (size <= limit)
		return 0;
	return eb_error_set(&request->err, -EFBIG, "the body is over the limit of %s%s",
			    eb_text_size(limit).text, is_state ? "; raise --max-body" : "");
}

static int read_lock_id(struct request *request)
{
	const char *id =
		MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, "ID");

	if (!id || !id[0])
		return 0;
	request->lock_id = eb_strdup(id);
	if (!eb_url_decode(request->lock_id) || strlen(request->lock_id) > EB_LOCK_ID_MAX)
		return eb_error_set(&request->err, -EINVAL, "ID is not a lock's id");
	return 0;
}

/* Without `creates`, a missing namespace leaves the store NULL. */
static int open_state(struct request *request, bool creates)
{
	enum eb_method method = request->method;
	struct eb_service *service = request->service;

	request->state.path = request->address.path;
	request->state.lock_id = request->lock_id;
	request->state.author = request->author;

	int r = eb_stores_borrow(request->state.ctx, service->stores,
				 request->address.namespace_name, creates, &request->state.store,
				 &request->err);

	if (r == -ENOENT && method == EB_METHOD_POST && request->lock_id)
		return eb_error_set(&request->err, -ENOLCK, "the lock %s is not held",
				    request->lock_id);
	if (r < 0)
		return r == -ENOENT && !creates ? 0 : r;
	if (method != EB_METHOD_GET && !request->lock_id)
		eb_state_expire_locks(&request->state, service->config.max_lock_age_ms);
	if (method != EB_METHOD_POST)
		return 0;
	return eb_post_start(&request->state, request->announced, &request->upload, &request->err);
}

/* R3 */
static int make_namespace(struct request *request)
{
	EB_CLEANUP(eb_lock_clear) struct eb_lock lock = { 0 };
	struct eb_span body = eb_buf_span(&request->body);
	bool locks = request->method == EB_METHOD_LOCK;
	int r = locks ? eb_lock_info_parse(body, &lock, &request->err) : 0;

	if (r == 0)
		r = open_state(request, true);
	if (r < 0 || locks)
		return r;
	r = eb_post_write(request->upload, body, &request->err);
	eb_buf_clear(&request->body);
	return r;
}

static int start_checksum(struct request *request)
{
	if (!header(request, "Content-MD5"))
		return 0;
	request->md5 = eb_must(EVP_MD_CTX_new());
	if (!EVP_DigestInit_ex(request->md5, EVP_md5(), NULL))
		return eb_error_set(&request->err, -ENOTSUP,
				    "OpenSSL is set up without MD5, which Content-MD5 needs");
	return 0;
}

static void admit(struct request *request, const char *url, const char *method)
{
	const char *length = header(request, "Content-Length");
	const char *encoding = header(request, "Content-Encoding");
	char peer[NI_MAXHOST];

	request->label = eb_format("%.16s %.256s", method, url);
	if (length)
		(void)eb_parse_u64(length, &request->announced, NULL);
	name_peer(request->connection, peer, sizeof(peer));
	authenticate(request, peer, eb_address_parse(url, &request->address, &request->err) == 0);
	if (request->refusal)
		return;
	if (request->method == EB_METHOD_OTHER)
		refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED, "no such method");
	else if (encoding && strcasecmp(encoding, "identity") != 0)
		refuse(request, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, "send the body unencoded");
	else if (!failed(request, check_size(request, request->announced)) &&
		 !failed(request, read_lock_id(request)) &&
		 !failed(request, start_checksum(request)))
		(void)failed(request, open_state(request, false));
}

static enum MHD_Result take_headers(struct request *request, const char *url, const char *method)
{
	bool is_public = strcmp(url, "/healthz") == 0 || strcmp(url, "/metrics") == 0;

	if (is_public && request->method == EB_METHOD_GET)
		return MHD_YES;
	admit(request, url, method);
	if (request->refusal && (request->announced > request->drain || header(request, "Expect")))
		return respond_with_refusal(request);
	return MHD_YES;
}

/* A large upload holds some megabytes, and more at once are no faster, so they take turns. The
 * wait is bounded, or a few stalled clients could hold up the rest for good. */
static void await_turn(struct request *request)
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

static enum MHD_Result take_body(struct request *request, struct eb_span bytes)
{
	request->received += bytes.size;
	request->service->metrics.received_bytes += bytes.size;
	if (request->refusal || failed(request, check_size(request, request->received))) {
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
		(void)failed(request, eb_post_write(request->upload, bytes, &request->err));
	else
		eb_buf_append(&request->body, bytes.data, bytes.size);
	if (request->body.size > LARGE_POST_BYTES)
		(void)failed(request, make_namespace(request));
	return MHD_YES;
}

static int check_checksum(struct request *request)
{
	uint8_t digest[EVP_MAX_MD_SIZE];
	uint8_t text[2 * EVP_MAX_MD_SIZE];
	unsigned size = 0;

	if (!request->md5)
		return 0;

	EB_AUTO_FREE char *claimed = eb_trim(eb_strdup(header(request, "Content-MD5")));

	EVP_DigestFinal_ex(request->md5, digest, &size);
	EVP_EncodeBlock(text, digest, (int)size);
	if (strcmp(claimed, (const char *)text) != 0)
		return eb_error_set(&request->err, -EINVAL,
				    "the body does not match its Content-MD5; nothing changed");
	return 0;
}

static int change_state(struct request *request)
{
	const struct eb_state *state = &request->state;
	struct eb_error *err = &request->err;
	bool adds = request->method == EB_METHOD_LOCK || request->method == EB_METHOD_POST;

	if (request->method == EB_METHOD_POST && request->received == 0)
		return eb_error_set(err, -EINVAL,
				    "the body is empty; use DELETE to remove a state");

	int r = adds && !state->store ? make_namespace(request) : 0;
	struct eb_span info = eb_buf_span(&request->body);

	if (r < 0 || !state->store) /* with no namespace, there is nothing to delete or unlock */
		return r;
	if (request->method == EB_METHOD_LOCK)
		return eb_state_lock(state, info, err);
	if (request->method == EB_METHOD_UNLOCK)
		return eb_state_unlock(state, info, err);
	if (request->method == EB_METHOD_DELETE)
		return eb_state_delete(state, err);
	return eb_post_finish(request->upload, err);
}

static enum MHD_Result act(struct request *request, const char *url)
{
	if (!request->label)
		return strcmp(url, "/healthz") == 0 ? respond_with_health(request)
						    : respond_with_metrics(request);
	if (request->refusal || failed(request, check_checksum(request)))
		return respond_with_refusal(request);
	if (request->method == EB_METHOD_GET)
		return respond_with_state(request);
	if (failed(request, change_state(request)))
		return respond_with_refusal(request);
	return respond_with(request, MHD_HTTP_OK, "text/plain", "");
}

static struct request *request_new(struct eb_service *service, struct MHD_Connection *connection,
				   const char *method)
{
	struct request *request = EB_NEW(struct request);

	request->service = service;
	request->connection = connection;
	request->method = eb_method_of(method);
	request->started_ms = eb_monotonic_ms();
	service->metrics.in_flight++;
	request->state.ctx = &service->ctx;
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
		result = act(*request, url);
	}
	MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, idle_seconds);
	return result;
}

void eb_request_end(void *service, struct MHD_Connection *connection, void **request,
		    enum MHD_RequestTerminationCode how)
{
	struct eb_service *shared = service;
	struct request *ended = *request;

	(void)connection;
	(void)how;
	if (!ended)
		return;
	if (!ended->answered)
		record(ended, ended->refusal ? ended->refusal : CLIENT_WENT_AWAY);
	eb_post_free(ended->upload);
	eb_reader_close(ended->reader);
	if (ended->has_turn)
		shared->large_posts--;
	if (ended->state.store)
		eb_stores_give_back(ended->state.ctx, shared->stores, ended->state.store);
	EVP_MD_CTX_free(ended->md5);
	eb_buf_clear(&ended->body);
	free(ended->label);
	free(ended->author);
	free(ended->lock_id);
	free(ended);
	*request = NULL;
	shared->metrics.in_flight--;
}
