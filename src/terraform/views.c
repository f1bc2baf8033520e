#include "terraform/views.h"

#include <errno.h>

#include "base/log.h"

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
		eb_log(EB_LOG_ERROR, "%s %s: cut short: %s", request->author, request->label,
		       eb_error_message(&request->err).text);
		return MHD_CONTENT_READER_END_WITH_ERROR;
	}
	request->service->metrics.sent_bytes += (uint64_t)got;
	return got;
}

enum MHD_Result eb_view_state(struct eb_exchange *request)
{
	char first;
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
	/* So that damage at the start, and any in a small state, still gets a status. */
	if (r == 0)
		r = (int)eb_reader_read(request->state.ctx, request->reader, &first, 1, 0,
					&request->err);
	if (eb_exchange_failed(request, r))
		return eb_respond_with_refusal(request);
	return eb_respond(request, MHD_HTTP_OK, "application/json",
			  MHD_create_response_from_callback(eb_reader_size(request->reader),
							    SEND_BLOCK, send_block, request, NULL));
}
