/* figures.h - what the agent last measured, and its page for Prometheus. Safe from any thread. */
#pragma once
#include "base/map.h"
#include "etcd/client.h"

enum eb_figure {
	/* Labelled by namespace. */
	EB_FIGURE_SERVED,
	EB_FIGURE_STORED_BYTES,
	EB_FIGURE_LIMIT_BYTES,
	EB_FIGURE_BACKUP_SUCCESS,
	EB_FIGURE_BACKUP_INTERVAL,
	EB_FIGURE_BACKUP_FAILING,
	EB_FIGURE_DAMAGED_FILES,
	EB_FIGURE_OLDEST_LOCK, /* set to when it was taken, or 0; shown as an age */

	EB_FIGURE_COPIES_BEHIND, /* by namespace and context */
	EB_FIGURE_CERTIFICATE,	 /* by role, and file or endpoint */

	/* With no label. */
	EB_FIGURE_HEADROOM_BYTES,
	EB_FIGURE_QUOTA_BYTES,
	EB_FIGURE_WATCHING,
	EB_FIGURE_COUNT,
};

/* Start the mutex, and leave the rest zero. */
struct eb_figures {
	pthread_mutex_t mutex;
	struct eb_map series[EB_FIGURE_COUNT]; /* labels, as they are shown -> int64_t */
};

/* Labels that the figure does not have are NULL. Times are in seconds. */
void eb_figure_set(struct eb_figures *figures, enum eb_figure figure, const char *first_label,
		   const char *second_label, int64_t value);
void eb_figure_drop(struct eb_figures *figures, enum eb_figure figure, const char *first_label,
		    const char *second_label);

bool eb_figures_healthy(struct eb_figures *figures);
void eb_figures_write(struct eb_figures *figures, struct eb_etcd_traffic traffic,
		      struct eb_buf *page);
void eb_figures_clear(struct eb_figures *figures);
