#include "agent/figures.h"

#include <inttypes.h>

#include "base/system.h"

static const struct {
	const char *name;
	const char *labels[2];
	const char *help;
} families[EB_FIGURE_COUNT] = {
	[EB_FIGURE_SERVED] = { "namespace_served",
			       { "namespace" },
			       "1, or 0 if the agent's keys do not allow it to open the "
			       "namespace." },
	[EB_FIGURE_STORED_BYTES] = { "stored_bytes",
				     { "namespace" },
				     "Bytes of chunks in etcd, history included." },
	[EB_FIGURE_LIMIT_BYTES] = { "limit_bytes",
				    { "namespace" },
				    "The limit on stored bytes, if there is one." },
	[EB_FIGURE_BACKUP_SUCCESS] = { "backup_last_success_timestamp_seconds",
				       { "namespace" },
				       "The last backup, to the scheduled place if there is one; "
				       "0: none." },
	[EB_FIGURE_BACKUP_INTERVAL] = { "backup_interval_seconds",
					{ "namespace" },
					"Between scheduled backups, if there are any." },
	[EB_FIGURE_BACKUP_FAILING] = { "backup_failing",
				       { "namespace" },
				       "1 if the last try at a backup failed." },
	[EB_FIGURE_DAMAGED_FILES] = { "damaged_files",
				      { "namespace" },
				      "Names with damage, at the last scrub." },
	[EB_FIGURE_OLDEST_LOCK] = { "oldest_lock_age_seconds",
				    { "namespace" },
				    "How long the oldest lock has been held; 0: there is none." },
	[EB_FIGURE_COPIES_BEHIND] = { "sync_copies_behind",
				      { "namespace", "context" },
				      "Copies from the namespace that are not current." },
	[EB_FIGURE_CERTIFICATE] = { "certificate_expiry_timestamp_seconds",
				    { "role", "name" },
				    "When a certificate of the connection to etcd ends." },
	[EB_FIGURE_HEADROOM_BYTES] = { "etcd_headroom_bytes",
				       { NULL },
				       "What saves may add before they are refused." },
	[EB_FIGURE_QUOTA_BYTES] = { "etcd_quota_bytes", { NULL }, "etcd's quota." },
	[EB_FIGURE_WATCHING] = { "etcd_watching", { NULL }, "1 while the agent hears of changes." },
};

/* The page must be UTF-8, which a file's name need not be. */
static void add_label(struct eb_buf *labels, const char *name, const char *value)
{
	EB_AUTO_FREE char *text = eb_escape(value);

	eb_buf_printf(labels, "%s%s=\"", labels->size ? "," : "", name);
	for (const char *at = text; *at; at++)
		eb_buf_printf(labels, *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
	eb_buf_printf(labels, "\"");
}

static char *labels_of(enum eb_figure figure, const char *first, const char *second)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf labels = { 0 };

	if (!first)
		return eb_strdup("");
	add_label(&labels, families[figure].labels[0], first);
	if (second)
		add_label(&labels, families[figure].labels[1], second);
	return eb_format("{%s}", eb_buf_text(&labels));
}

void eb_figure_set(struct eb_figures *figures, enum eb_figure figure, const char *first_label,
		   const char *second_label, int64_t value)
{
	EB_AUTO_FREE char *labels = labels_of(figure, first_label, second_label);
	EB_LOCK_SCOPE(&figures->mutex);

	free(eb_map_put(&figures->series[figure], eb_span_text(labels),
			eb_memdup(&value, sizeof(value))));
}

void eb_figure_drop(struct eb_figures *figures, enum eb_figure figure, const char *first_label,
		    const char *second_label)
{
	EB_AUTO_FREE char *labels = labels_of(figure, first_label, second_label);
	EB_LOCK_SCOPE(&figures->mutex);

	free(eb_map_remove(&figures->series[figure], eb_span_text(labels)));
}

bool eb_figures_healthy(struct eb_figures *figures)
{
	EB_LOCK_SCOPE(&figures->mutex);
	const int64_t *watching =
		eb_map_get(&figures->series[EB_FIGURE_WATCHING], eb_span_text(""));

	return watching && *watching;
}

static void write_heading(struct eb_buf *page, const char *name, const char *type, const char *help)
{
	eb_buf_printf(page, "# HELP etcdblob_%s %s\n# TYPE etcdblob_%s %s\n", name, help, name,
		      type);
}

void eb_figures_write(struct eb_figures *figures, struct eb_etcd_traffic traffic,
		      struct eb_buf *page)
{
	EB_LOCK_SCOPE(&figures->mutex);
	int64_t now = eb_wall_ns() / EB_NS_PER_SECOND;

	for (size_t i = 0; i < EB_FIGURE_COUNT; i++) {
		write_heading(page, families[i].name, "gauge", families[i].help);
		for (struct eb_map_cursor cursor = { 0 };
		     eb_map_next(&figures->series[i], &cursor);) {
			int64_t value = *(const int64_t *)cursor.value;

			if (i == EB_FIGURE_OLDEST_LOCK && value != 0)
				value = EB_MAX(now - value, 0);
			eb_buf_printf(page, "etcdblob_%s%s %" PRId64 "\n", families[i].name,
				      (const char *)cursor.key.data, value);
		}
	}
	write_heading(page, "etcd_calls_total", "counter", "Calls to etcd.");
	eb_buf_printf(page, "etcdblob_etcd_calls_total %" PRIu64 "\n", traffic.calls);
	write_heading(page, "etcd_received_bytes_total", "counter", "Bytes received from etcd.");
	eb_buf_printf(page, "etcdblob_etcd_received_bytes_total %" PRIu64 "\n",
		      traffic.bytes_received);
}

void eb_figures_clear(struct eb_figures *figures)
{
	for (size_t i = 0; i < EB_FIGURE_COUNT; i++)
		eb_map_clear_with(&figures->series[i], free);
}
