#include "server/exchange.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/system.h"
#include "base/text.h"

const char *eb_exchange_header(const struct eb_exchange *request, const char *name)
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
	case -ESTALE:
	case -EISDIR:
	case -ENOTDIR:
	case -ELOOP:
	case -EEXIST:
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
	case EB_E_CLAIMED:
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

void eb_exchange_refuse(struct eb_exchange *request, unsigned status, const char *message)
{
	request->refusal = status;
	eb_error_set(&request->err, -EINVAL, "%s", message);
}

bool eb_exchange_failed(struct eb_exchange *request, int result)
{
	if (result < 0) {
		request->refusal =
			result == EB_E_CONFLICT && eb_state_is_conditional(&request->state)
				? MHD_HTTP_PRECONDITION_FAILED
				: status_of(result);
		if (request->method == EB_METHOD_LOCK && request->refusal == MHD_HTTP_CONFLICT)
			request->refusal = MHD_HTTP_BAD_REQUEST; /* R3 */
		eb_post_free(EB_TAKE(request->upload));
	}
	return result < 0;
}

static const char *action_of(const struct eb_exchange *request)
{
	static const char *const actions[EB_METHOD_COUNT] = {
		[EB_METHOD_GET] = "read",      [EB_METHOD_POST] = "save",
		[EB_METHOD_DELETE] = "remove", [EB_METHOD_LOCK] = "lock",
		[EB_METHOD_UNLOCK] = "unlock",
	};
	const char *action = eb_query_action(&request->query);

	return action ? action : actions[request->method];
}

static void audit(const struct eb_exchange *request, unsigned status, int64_t elapsed_ms)
{
	json_auto_t *record = eb_must(json_object());

	eb_json_time(record, "time", eb_wall_ns());
	eb_json_text(record, "user", request->user);
	eb_json_text(record, "address", request->peer);
	eb_json_text(record, "method", request->verb);
	eb_json_text(record, "path", request->url);
	eb_json_number(record, "status", status);
	json_object_set_new(record, "generation", json_null());
	if (request->generation.number)
		eb_json_number(record, "generation", request->generation.number);
	eb_json_text(record, "action", action_of(request));
	eb_json_number(record, "duration_ms", (uint64_t)elapsed_ms);
	if (request->refusal)
		eb_json_text(record, "error", eb_error_message(&request->err).text);
	eb_audit_write(request->service->audit, record);
}

void eb_exchange_record(struct eb_exchange *request, unsigned status)
{
	int64_t elapsed_ms = eb_monotonic_ms() - request->started_ms;

	request->answered = true;
	if (!request->verb)
		return;
	eb_metrics_count(&request->service->metrics, request->method, status, elapsed_ms);
	audit(request, status, elapsed_ms);
	/* Terraform shows only the status, so the reason must be where an operator looks. */
	if (request->refusal && request->user && status != MHD_HTTP_NOT_FOUND &&
	    (status >= MHD_HTTP_INTERNAL_SERVER_ERROR || request->service->config.audit_log))
		eb_log(status >= MHD_HTTP_INTERNAL_SERVER_ERROR ? EB_LOG_ERROR : EB_LOG_INFO,
		       "%s %s %s: %u: %s", request->author, request->verb, request->url, status,
		       eb_error_message(&request->err).text);
}

sem_t *eb_comparison_begin(struct eb_exchange *request)
{
	(void)TEMP_FAILURE_RETRY(sem_wait(&request->service->comparisons));
	return &request->service->comparisons;
}

void eb_comparison_end(sem_t **comparisons)
{
	sem_post(*comparisons);
}

enum MHD_Result eb_respond(struct eb_exchange *request, unsigned status, const char *type,
			   struct MHD_Response *response)
{
	MHD_add_response_header(eb_must(response), "Content-Type", type);
	MHD_add_response_header(response, "Cache-Control", "no-store");
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	MHD_add_response_header(response, "Content-Security-Policy",
				"default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
				"base-uri 'none'; form-action 'none'; frame-ancestors 'none'");
	if (request->generation.id)
		MHD_add_response_header(response, "ETag", eb_etag_of(request->generation.id).text);
	if (status == MHD_HTTP_TOO_MANY_REQUESTS)
		MHD_add_response_header(response, "Retry-After", "5");
	if (status == MHD_HTTP_UNAUTHORIZED)
		MHD_add_response_header(response, "WWW-Authenticate",
					"Basic realm=\"etcdblob\", charset=\"UTF-8\"");
	if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
		MHD_add_response_header(response, "Allow",
					"GET, HEAD, POST, PUT, DELETE, LOCK, UNLOCK");
	eb_exchange_record(request, status);

	enum MHD_Result result = MHD_queue_response(request->connection, status, response);

	MHD_destroy_response(response);
	return result;
}

enum MHD_Result eb_respond_with(struct eb_exchange *request, unsigned status, const char *type,
				const char *text)
{
	return eb_respond(
		request, status, type,
		MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY));
}

enum MHD_Result eb_respond_with_json(struct eb_exchange *request, const json_t *value)
{
	EB_AUTO_FREE char *json = eb_json_dump(value, JSON_INDENT(2));
	char *line = eb_format("%s\n", json);

	return eb_respond(
		request, MHD_HTTP_OK, "application/json",
		MHD_create_response_from_buffer(strlen(line), line, MHD_RESPMEM_MUST_FREE));
}

enum MHD_Result eb_respond_plainly(struct eb_exchange *request, unsigned status,
				   const char *message)
{
	EB_AUTO_FREE char *escaped = eb_escape(message);
	EB_AUTO_FREE char *line = eb_format("%s\n", escaped);

	return eb_respond_with(request, status, "text/plain; charset=utf-8", line);
}

enum MHD_Result eb_respond_with_refusal(struct eb_exchange *request)
{
	bool over_a_lock = request->refusal == MHD_HTTP_LOCKED || request->err.code == -ENOLCK;
	EB_AUTO_FREE char *holder =
		over_a_lock && request->state.store ? eb_state_holder(&request->state) : NULL;

	if (holder)
		return eb_respond_with(request, MHD_HTTP_LOCKED, "application/json", holder);
	if (request->refusal == MHD_HTTP_LOCKED) /* R2: the holder has just let go */
		request->refusal = MHD_HTTP_SERVICE_UNAVAILABLE;
	return eb_respond_plainly(request, request->refusal, eb_error_message(&request->err).text);
}

enum MHD_Result eb_respond_with_failure(struct eb_exchange *request, int result)
{
	(void)eb_exchange_failed(request, result);
	if (result == -ENOENT)
		request->refusal = MHD_HTTP_NOT_FOUND;
	/* A client that repeated an undo could take back its own. */
	if (request->query.of[EB_PARAMETER_UNDO] &&
	    request->refusal == MHD_HTTP_SERVICE_UNAVAILABLE)
		request->refusal = MHD_HTTP_CONFLICT;
	return eb_respond_with_refusal(request);
}
