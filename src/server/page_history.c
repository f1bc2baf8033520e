#include "server/page_history.h"

#include <inttypes.h>
#include <string.h>

#include "history/diff.h"
#include "history/runs.h"
#include "server/api.h"
#include "server/html.h"

#define CHART_SIZE 1000.0

/* The number follows the query. The caller frees the result. */
static char *link_to(const struct eb_address *address, const char *start, const char *query,
		     uint64_t number)
{
	EB_AUTO_FREE char *end = eb_format("%s%" PRIu64, query, number);

	return eb_url_of(start, address->namespace_name, address->path, end);
}

/* Each run gets a step of the same width, since runs come in bursts. */
static void add_chart(struct eb_buf *page, const struct eb_runs *runs)
{
	const struct eb_run_summary *newest = NULL;
	const struct eb_run_summary *oldest = NULL;
	size_t most = 0;
	size_t steps = 0;

	for (size_t i = 0; i < runs->count; i++) {
		if (!runs->items[i].has_resources)
			continue;
		oldest = &runs->items[i];
		newest = newest ? newest : oldest;
		most = EB_MAX(most, oldest->resources);
		steps++;
	}
	if (steps < 2 || !newest)
		return;
	eb_buf_printf(
		page,
		"<figure><figcaption class=\"row\"><span>Resources after each run</span>"
		"<span class=\"dim\">now %zu, at most %zu</span></figcaption><svg role=\"img\" "
		"aria-label=\"Resources after each run\" viewBox=\"0 0 %g %g\" "
		"preserveAspectRatio=\"none\"><path d=\"M%g %g",
		newest->resources, most, CHART_SIZE, CHART_SIZE, CHART_SIZE, CHART_SIZE);
	for (const struct eb_run_summary *run = newest; run <= oldest; run++)
		if (run->has_resources)
			eb_buf_printf(
				page, "V%.1fh%.2f",
				CHART_SIZE * (1 - (double)run->resources / (double)EB_MAX(most, 1)),
				-CHART_SIZE / (double)steps);
	eb_buf_printf(page, "V%gZ\"/></svg><div class=\"row dim\">", CHART_SIZE);
	eb_page_time(page, oldest->last->time_ns);
	eb_page_time(page, newest->last->time_ns);
	EB_MARKUP(page, "</div></figure>\n");
}

static void add_notes(struct eb_buf *page, const struct eb_history *history,
		      const struct eb_generation *generation)
{
	for (size_t i = generation->event_count; i-- > 0;) {
		EB_AUTO_FREE char *event = eb_history_event_text(&generation->events[i]);

		EB_HTML(page, "<p class=\"removed\">Then %s</p>", event);
	}
	if (generation->message)
		EB_HTML(page, "<p>%s</p>", generation->message);
	for (size_t i = 0; i < history->tag_count; i++)
		if (eb_generation_has_number(generation, history->tags[i].number))
			EB_HTML(page, "<span class=\"badge\">%s</span> ", history->tags[i].name);
}

static void add_facts(struct eb_buf *page, const struct eb_address *address,
		      const struct eb_run_summary *run)
{
	EB_MARKUP(page, "<p class=\"dim\">");
	eb_page_time(page, run->last->time_ns);
	if (eb_is_state(&run->last->state))
		eb_buf_printf(page, " &middot; serial %" PRIu64, run->last->state.serial);
	if (run->has_resources)
		eb_buf_printf(page, " &middot; %zu resource%s", run->resources,
			      run->resources == 1 ? "" : "s");
	EB_HTML(page, " &middot; %s &middot; download generation",
		eb_text_size(eb_generation_size(run->last)).text);
	for (size_t i = 0; i < run->generations; i++) {
		EB_AUTO_FREE char *url = link_to(address, "/", "?generation=", run->last[i].number);

		EB_HTML(page, "%s <a href=\"%s\">", i ? "," : "", url);
		eb_buf_printf(page, "%" PRIu64 "</a>", run->last[i].number);
	}
	EB_MARKUP(page, "</p>");
}

static void add_run(struct eb_buf *page, const struct eb_address *address,
		    const struct eb_history *history, const struct eb_run_summary *run)
{
	const struct eb_generation *last = run->last;
	const char *status = eb_run_status(history, last);
	EB_AUTO_FREE char *url = link_to(address, EB_PAGES, "?diff&to=", last->number);

	EB_HTML(page, "<li><div class=\"row\"><span><a href=\"%s\">%s</a> by %s</span>", url,
		last->run.operation[0] ? last->run.operation : "save", last->author);
	if (status)
		EB_HTML(page, "<span class=\"badge changed\">%s</span>", status);
	if (run->counted)
		eb_buf_printf(page,
			      "<code><span class=\"added\">+%zu</span> <span "
			      "class=\"changed\">~%zu</span> "
			      "<span class=\"removed\">-%zu</span></code>",
			      run->changes.added, run->changes.changed, run->changes.removed);
	EB_MARKUP(page, "</div>");
	add_facts(page, address, run);
	for (size_t i = 0; i < run->generations; i++)
		add_notes(page, history, &last[i]);
	EB_MARKUP(page, "</li>\n");
}

static int summarize(struct eb_exchange *request, struct eb_file_history *file,
		     struct eb_runs *runs)
{
	const struct eb_state *state = &request->state;
	int r = eb_file_history_read(state->ctx, state->store, state->path, file, &request->err);
	EB_COMPARISON_SCOPE(request);

	return r < 0 ? r : eb_runs_summarize(file, false, runs, &request->err);
}

enum MHD_Result eb_page_runs(struct eb_exchange *request)
{
	EB_CLEANUP(eb_file_history_clear) struct eb_file_history file = { 0 };
	EB_CLEANUP(eb_runs_clear) struct eb_runs runs = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf page = { 0 };
	int r = summarize(request, &file, &runs);

	if (r < 0)
		return eb_respond_with_failure(request, r);
	eb_page_begin(&page, &request->address);
	add_chart(&page, &runs);
	EB_MARKUP(&page, "<ol class=\"runs\">\n");
	for (size_t i = 0; i < runs.count; i++)
		add_run(&page, &request->address, &file.history, &runs.items[i]);
	EB_MARKUP(&page, "</ol>\n");
	return eb_page_send(request, &page);
}

static const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static void add_item(struct eb_buf *page, const struct eb_diff_list *list, const json_t *item)
{
	const json_t *values = json_object_get(item, "values");
	const json_t *attributes = values ? NULL : json_object_get(item, "attributes");

	EB_HTML(page, "<li><code class=\"%s\">%s %s</code><ul>", list->field,
		(const char[]){ list->sign, 0 }, text_of(item, "address"));
	for (size_t i = 0; i < json_array_size(attributes); i++)
		EB_HTML(page, "<li><code>%s</code></li>",
			json_string_value(json_array_get(attributes, i)));
	for (size_t i = 0; i < json_array_size(values); i++) {
		EB_AUTO_FREE char *text = eb_diff_value_text(json_array_get(values, i));

		EB_HTML(page, "<li><code>%s: %s</code></li>",
			text_of(json_array_get(values, i), "attribute"), text);
	}
	if (json_object_get(item, "truncated"))
		EB_MARKUP(page, "<li class=\"dim\">and more</li>");
	EB_MARKUP(page, "</ul></li>\n");
}

static void add_lines(struct eb_buf *page, const char *text)
{
	EB_AUTO_FREE char *copy = eb_strdup(text);

	EB_MARKUP(page, "<pre>");
	for (char *rest = copy; rest && *rest;) {
		char *line = strsep(&rest, "\n");
		const char *other = line[0] == '-' ? "removed" : "";

		EB_HTML(page, "<span class=\"%s\">", line[0] == '+' ? "added" : other);
		while (line) {
			const char *part = strsep(&line, "\t");

			EB_HTML(page, line ? "%s\t" : "%s</span>\n", part);
		}
	}
	EB_MARKUP(page, "</pre>\n");
}

static void add_heading(struct eb_buf *page, const struct eb_exchange *request, const json_t *diff)
{
	uint64_t from = (uint64_t)json_integer_value(json_object_get(diff, "from"));
	uint64_t to = (uint64_t)json_integer_value(json_object_get(diff, "to"));
	bool values = request->query.of[EB_PARAMETER_VALUES];
	EB_AUTO_FREE char *since = from ? eb_format("&from=%" PRIu64, from) : eb_strdup("");
	EB_AUTO_FREE char *query = eb_format("?diff%s%s&to=", values ? "" : "&values", since);
	EB_AUTO_FREE char *other = link_to(&request->address, EB_PAGES, query, to);
	EB_AUTO_FREE char *download = link_to(&request->address, "/", "?generation=", to);

	if (from)
		eb_buf_printf(page, "<h2>From generation %" PRIu64 " to %" PRIu64 "</h2>", from,
			      to);
	else
		eb_buf_printf(page, "<h2>From nothing to generation %" PRIu64 "</h2>", to);
	EB_HTML(page, "<p><a href=\"%s\">%s values</a> &middot; <a href=\"%s\">Download</a></p>\n",
		other, values ? "Hide" : "Show", download);
}

enum MHD_Result eb_page_diff(struct eb_exchange *request)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf page = { 0 };
	json_auto_t *diff = NULL;
	int r = eb_requested_diff(request, &diff);

	if (r < 0)
		return eb_respond_with_failure(request, r);
	eb_page_begin(&page, &request->address);
	add_heading(&page, request, diff);
	EB_MARKUP(&page, "<ul class=\"list\">\n");
	for (size_t i = 0; i < EB_COUNT(eb_diff_lists); i++) {
		const json_t *items = json_object_get(diff, eb_diff_lists[i].field);

		for (size_t k = 0; k < json_array_size(items); k++)
			add_item(&page, &eb_diff_lists[i], json_array_get(items, k));
	}
	EB_MARKUP(&page, "</ul>\n");
	if (text_of(diff, "text"))
		add_lines(&page, text_of(diff, "text"));
	if (eb_diff_verdict(diff))
		EB_HTML(&page, "<p>%s</p>\n", eb_diff_verdict(diff));
	return eb_page_send(request, &page);
}
