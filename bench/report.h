/* report.h - the results, for people and for programs. */
#pragma once
#include <jansson.h>

#include "base/text.h"
#include "bench/results.h"

/* Appends Markdown whose tables are aligned, so that it reads well on a terminal too. */
void eb_report_markdown(const struct eb_results *results, struct eb_buf *out);

/* Appends an SVG chart of the first workload that was run. */
void eb_report_chart(const struct eb_results *results, struct eb_buf *out);

/* The caller owns the result. */
json_t *eb_report_json(const struct eb_results *results);

/* These show NAN as nothing. */
struct eb_short_text eb_show_number(double value, const char *suffix); /* three digits or more */
struct eb_short_text eb_show_seconds(double seconds);
struct eb_short_text eb_show_bytes(double bytes);
struct eb_short_text eb_show_size(struct eb_row_key key);
