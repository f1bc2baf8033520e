#include "server/route.h"

#include <errno.h>
#include <string.h>

#include "server/api.h"
#include "server/page_directory.h"
#include "server/page_history.h"
#include "server/views.h"

eb_view *eb_public_view(const char *url)
{
	if (strcmp(url, "/healthz") == 0)
		return eb_view_health;
	return strcmp(url, "/metrics") == 0 ? eb_view_metrics : NULL;
}

bool eb_is_routed(const struct eb_exchange *request)
{
	return request->method == EB_METHOD_GET || eb_query_action(&request->query);
}

/* NULL for a plain read of a state. */
static eb_view *view_of(const struct eb_exchange *request)
{
	const struct eb_address *address = &request->address;
	char *const *given = request->query.of;

	if (request->method != EB_METHOD_GET)
		return eb_api_rollback;
	if (address->is_directory)
		return address->is_page ? eb_page_directory : eb_api_list;
	if (given[EB_PARAMETER_GENERATION] || given[EB_PARAMETER_AT])
		return eb_view_generation;
	if (given[EB_PARAMETER_DIFF])
		return address->is_page ? eb_page_diff : eb_api_diff;
	if (address->is_page)
		return eb_page_runs;
	return given[EB_PARAMETER_HISTORY] ? eb_api_history : NULL;
}

/* Its http backend may leave the name to Go. */
static bool may_be_terraform(const struct eb_exchange *request)
{
	const char *agent = eb_exchange_header(request, "User-Agent");

	return agent && (strstr(agent, "Terraform") || strstr(agent, "OpenTofu") ||
			 eb_starts_with(agent, "Go-http-client/"));
}

enum MHD_Result eb_route(struct eb_exchange *request)
{
	eb_view *view = view_of(request);

	if (!view)
		return eb_view_state(request);
	if (!request->address.namespace_name[0])
		return eb_page_namespaces(request);
	/* R1: by a stray slash, a run would plan from scratch and then be unable to save. */
	if (request->address.is_directory && may_be_terraform(request))
		return eb_respond_with_failure(
			request,
			eb_error_set(&request->err, -EINVAL,
				     "a state's address must end in a file's name; to list a "
				     "directory, send a User-Agent of your own"));
	if (!request->state.store)
		return eb_respond_with_failure(request, eb_error_set(&request->err, -ENOENT,
								     "there is no such namespace"));
	return view(request);
}
