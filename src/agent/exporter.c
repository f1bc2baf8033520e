#include "agent/exporter.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <string.h>

#include "base/file.h"
#include "base/listen.h"
#include "base/log.h"
#include "base/text.h"

#define CONNECTIONS_MAX 256U
#define CONNECTIONS_OF_A_HOST 16U
#define IDLE_SECONDS 5U

struct eb_exporter {
	struct eb_figures *figures;
	struct eb_etcd *etcd;
	struct MHD_Daemon *daemon;
};

/* Returns the socket. */
static int listen_on(const char *address, struct eb_error *err)
{
	int fd = eb_bind(address, "--metrics", err);

	if (fd < 0 || listen(fd, SOMAXCONN) == 0)
		return fd;

	int r = eb_error_errno(err, "cannot listen on %s", address);

	eb_close_auto(&fd);
	return r;
}

/* Returns the status. */
static unsigned write_answer(const struct eb_exporter *exporter, const char *method,
			     const char *path, struct eb_buf *page)
{
	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
		eb_buf_printf(page, "use GET\n");
		return MHD_HTTP_METHOD_NOT_ALLOWED;
	}
	if (strcmp(path, "/metrics") == 0) {
		eb_figures_write(exporter->figures, eb_etcd_traffic(exporter->etcd), page);
		return MHD_HTTP_OK;
	}
	if (strcmp(path, "/healthz") != 0) {
		eb_buf_printf(page, "there are only /metrics and /healthz\n");
		return MHD_HTTP_NOT_FOUND;
	}

	bool healthy = eb_figures_healthy(exporter->figures);

	eb_buf_printf(page, "%s\n", healthy ? "ok" : "not watching etcd; the log says why");
	return healthy ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
}

static enum MHD_Result answer(void *exporter, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *body,
			      size_t *body_size, // NOLINT(readability-non-const-parameter)
			      void **request)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf page = { 0 };
	unsigned status = write_answer(exporter, method, path, &page);
	struct MHD_Response *response = eb_must(
		MHD_create_response_from_buffer(page.size, page.data, MHD_RESPMEM_MUST_COPY));

	(void)version;
	(void)body;
	(void)body_size;
	(void)request;
	MHD_add_response_header(response, "Content-Type",
				"text/plain; version=0.0.4; charset=utf-8");
	if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
		MHD_add_response_header(response, "Allow", "GET, HEAD");

	enum MHD_Result result = MHD_queue_response(connection, status, response);

	MHD_destroy_response(response);
	return result;
}

int eb_exporter_start(const char *address, struct eb_figures *figures, struct eb_etcd *etcd,
		      struct eb_exporter **out, struct eb_error *err)
{
	int fd = listen_on(address, err);

	if (fd < 0)
		return fd;

	EB_AUTO_FREE struct eb_exporter *exporter = EB_NEW(struct eb_exporter);

	*exporter = (struct eb_exporter){ .figures = figures, .etcd = etcd };
	exporter->daemon = MHD_start_daemon(
		MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, exporter,
		MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX,
		MHD_OPTION_PER_IP_CONNECTION_LIMIT, CONNECTIONS_OF_A_HOST,
		MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
	if (!exporter->daemon)
		return eb_error_set(err, -EIO, "cannot serve metrics on %s", address);
	eb_log(EB_LOG_INFO, "metrics are at http://%s/metrics", address);
	*out = EB_TAKE(exporter);
	return 0;
}

void eb_exporter_stop(struct eb_exporter *exporter)
{
	if (exporter)
		MHD_stop_daemon(exporter->daemon);
	free(exporter);
}
