#include "sync/report.h"

#include <inttypes.h>
#include <string.h>

#include "store/tree/presence.h"

const char *eb_copy_state_name(enum eb_copy_state state)
{
	static const char *const names[] = {
		[EB_COPY_CURRENT] = "current",	       [EB_COPY_PENDING] = "pending",
		[EB_COPY_CONFLICT] = "conflict",       [EB_COPY_REFUSED] = "refused",
		[EB_COPY_UNREACHABLE] = "unreachable", [EB_COPY_FAILED] = "failed",
		[EB_COPY_REMOVED] = "removed",
	};

	return names[state];
}

void eb_sync_report_add(struct eb_sync_report *report, struct eb_copy_row row)
{
	row.path = eb_strdup(row.path);
	row.context = eb_strdup(row.context);
	row.detail = eb_strdup(row.detail);
	EB_PUSH(report->rows, report->count, row);
}

static int in_order(const void *left, const void *right)
{
	const struct eb_copy_row *a = left;
	const struct eb_copy_row *b = right;
	int order = strcmp(a->path, b->path);

	order = order ? order : strcmp(a->context, b->context);
	return order ? order : strcmp(a->namespace_name, b->namespace_name);
}

void eb_sync_report_merge(struct eb_sync_report *report, struct eb_sync_report *from)
{
	for (size_t i = 0; i < from->count; i++)
		EB_PUSH(report->rows, report->count, from->rows[i]);
	report->wait_ms = eb_sooner_wait(report->wait_ms, from->wait_ms);
	free(from->rows);
	*from = (struct eb_sync_report){ 0 };
	if (report->count > 0)
		qsort(report->rows, report->count, sizeof(*report->rows), in_order);
}

void eb_sync_report_read(const struct eb_sync_report *report, const char *path, const char *target,
			 const struct eb_name *name, const struct eb_tree *tree)
{
	if (!report->on_read)
		return;
	report->on_read(path, target, name, report->context);
	for (size_t i = 0; tree && i < tree->count; i++)
		if (tree->items[i].directory)
			report->on_read(path, target,
					&(struct eb_name){ .directory = tree->items[i].directory },
					report->context);
}

void eb_sync_report_clear(struct eb_sync_report *report)
{
	for (size_t i = 0; i < report->count; i++) {
		free(report->rows[i].path);
		free(report->rows[i].context);
		free(report->rows[i].detail);
	}
	free(report->rows);
	*report = (struct eb_sync_report){ 0 };
}

bool eb_copy_failed(const struct eb_copy_row *row)
{
	return row->state == EB_COPY_UNREACHABLE || row->state == EB_COPY_FAILED;
}

char *eb_copy_place(const struct eb_copy_row *row)
{
	return eb_format("%s%s%s", row->context, *row->context ? ":" : "",
			 *row->namespace_name ? row->namespace_name : "*");
}

char *eb_copy_text(const struct eb_copy_row *row)
{
	EB_AUTO_FREE char *place = eb_copy_place(row);
	const char *path = *row->path ? row->path : "copies";

	if (row->written)
		return eb_format("%s in %s: copied generation %" PRIu64, path, place,
				 row->generation);
	return eb_format("%s in %s: %s%s%s", path, place, eb_copy_state_name(row->state),
			 *row->detail ? ": " : "", row->detail);
}
