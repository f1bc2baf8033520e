#include "server/views.h"

#include <errno.h>
#include <inttypes.h>

#include "base/log.h"
#include "store/file.h"

#define SEND_BLOCK (128 * EB_KIB)
#define HEALTH_TIMEOUT_MS 2000

enum MHD_Result eb_view_health(struct eb_exchange *request)
{
	struct eb_service *service = request->service;
	int r = eb_stores_probe(EB_CTX_WITH_TIMEOUT(request->state.ctx, HEALTH_TIMEOUT_MS),
				service->stores, service->probe_namespace, &request->err);

	if (r == 0)
		return eb_respond_plainly(request, MHD_HTTP_OK, "ok");
	eb_log(EB_LOG_WARNING, "not healthy: %s", eb_error_message(&request->err).text);
	return eb_respond_plainly(request, MHD_HTTP_SERVICE_UNAVAILABLE, "etcd cannot be read");
}

enum MHD_Result eb_view_metrics(struct eb_exchange *request)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf page = { 0 };

	eb_metrics_write(&request->service->metrics, eb_etcd_traffic(request->service->etcd),
			 &page);
	return eb_respond_with(request, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
			       eb_buf_text(&page));
}

/* A failure here cuts the connection short of Content-Length, which the client takes as one. */
static ssize_t send_block(void *context, uint64_t offset, char *out, size_t size)
{
	struct eb_exchange *request = context;
	ssize_t got = eb_reader_read(request->state.ctx, request->reader, out, size, offset,
				     &request->err);

	if (got <= 0) {
		eb_log(EB_LOG_ERROR, "%s GET %s: cut short: %s", request->author, request->url,
		       eb_error_message(&request->err).text);
		return MHD_CONTENT_READER_END_WITH_ERROR;
	}
	request->service->metrics.sent_bytes += (uint64_t)got;
	return got;
}

/* `disposition` may be NULL. */
static enum MHD_Result send_generation(struct eb_exchange *request, const char *disposition)
{
	const struct eb_generation *generation = eb_reader_generation(request->reader);
	const struct eb_state *state = &request->state;
	struct eb_state only_if_match = { .if_match = state->if_match };
	char first;
	int r = eb_state_check_conditions(&only_if_match, generation->id, &request->err);

	/* So that damage at the start, and any in a small state, still gets a status. */
	if (r == 0)
		r = (int)eb_reader_read(state->ctx, request->reader, &first, 1, 0, &request->err);
	if (eb_exchange_failed(request, r))
		return eb_respond_with_refusal(request);
	request->generation = (struct eb_served){ generation->number, generation->id };

	bool unchanged =
		state->if_none_match && eb_etag_matches(state->if_none_match, generation->id);
	struct MHD_Response *response = eb_must(MHD_create_response_from_callback(
		generation->root.size, SEND_BLOCK, send_block, request, NULL));

	if (disposition)
		MHD_add_response_header(response, "Content-Disposition", disposition);
	return eb_respond(request, unchanged ? MHD_HTTP_NOT_MODIFIED : MHD_HTTP_OK,
			  "application/json", response);
}

enum MHD_Result eb_view_state(struct eb_exchange *request)
{
	int r = request->state.store
			? eb_state_open(&request->state, &request->reader, &request->err)
			: -ENOENT;
	struct eb_sighting *seen = request->state.seen;

	seen->generation_id = r == 0 ? eb_reader_generation(request->reader)->id : 0;
	seen->just_read = true;
	seen->was_missing |= r == -ENOENT;
	/* Terraform would not read a body, and so would drop the connection. */
	if (r == -ENOENT)
		return eb_respond_with(request, MHD_HTTP_NOT_FOUND, "text/plain", "");
	return eb_exchange_failed(request, r) ? eb_respond_with_refusal(request)
					      : send_generation(request, NULL);
}

enum MHD_Result eb_view_generation(struct eb_exchange *request)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf disposition = { 0 };
	const struct eb_state *state = &request->state;
	struct eb_generation_ref ref;
	uint64_t number = 0;
	int r = eb_query_generation(&request->query, &ref, &request->err);

	if (r == 0)
		r = eb_path_generation(state->ctx, state->store, state->path, ref, &number,
				       &request->err);
	if (r == 0)
		r = eb_path_open(state->ctx, state->store, state->path, number, &request->reader,
				 &request->err);
	if (r < 0)
		return eb_respond_with_failure(request, r);
	eb_buf_printf(&disposition, "attachment; filename*=UTF-8''%" PRIu64 "-", number);
	eb_url_encode(&disposition, eb_path_last(state->path));
	return send_generation(request, eb_buf_text(&disposition));
}
