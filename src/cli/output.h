/* output.h - text for people. Everything here escapes what it is given, so names go in raw.
 *
 * Commands may also use stdio: standard output is flushed and checked once they return.
 */
#pragma once
#include <sys/types.h>

#include "base/text.h"
#include "json/fields.h"

/* One line, with no "\n" in the format: a result to standard output, a remark to standard error. */
void eb_print(const char *format, ...) EB_PRINTF(1, 2);
void eb_remark(const char *format, ...) EB_PRINTF(1, 2);

/* Writes one value and a newline to standard output. The caller still owns it. */
void eb_json_print(const json_t *value);

/* An eb_sink for data, whose context points at a descriptor (int). It gives up with -EINTR when
 * the command is told to stop. Returning its -EPIPE ends the command quietly, as SIGPIPE would. */
int eb_output_sink(struct eb_span bytes, void *fd, struct eb_error *err);

/* The reverse: waits for some input, and returns its size, 0 at the end, or -errno. */
ssize_t eb_input_read(int fd, void *out, size_t size);

/* Aligned columns, filled row by row:
 *
 *	EB_CLEANUP(eb_table_clear) struct eb_table table = eb_table_new("NAME\t>SIZE");
 */
struct eb_table {
	size_t columns;
	uint32_t right_aligned; /* a bit for each column */
	char **cells;
	size_t cell_count;
};

/* Tabs part the headings, and ">" aligns a column to the right. If all are empty, as in "\t",
 * there is no row of headings. */
struct eb_table eb_table_new(const char *headings);
void eb_table_cell(struct eb_table *table, const char *format, ...) EB_PRINTF(2, 3);

/* A whole row, with a text for each column. NULL is shown as "-". */
void eb_table_row(struct eb_table *table, const char *const *cells);
#define EB_TABLE_ROW(table, ...) eb_table_row(table, (const char *const[]){ __VA_ARGS__ })
struct eb_short_text eb_number_text(uint64_t number);
/* A whole row of a table of two columns. */
void eb_table_field(struct eb_table *table, const char *label, const char *format, ...)
	EB_PRINTF(3, 4);
void eb_table_print(const struct eb_table *table);
void eb_table_clear(struct eb_table *table);

/* A progress bar on standard error, if that is a terminal and the work takes a while. */
struct eb_meter {
	const char *label;
	uint64_t total; /* bytes; 0: unknown */
	int64_t started_ms;
	int64_t next_draw_ms;
	bool enabled;
	bool drawn;
};

struct eb_meter eb_meter_start(const char *label, uint64_t total);

/* An eb_progress: `bytes` is the total so far. */
void eb_meter_update(uint64_t bytes, void *meter);

/* Erases the bar. Suits EB_CLEANUP. */
void eb_meter_end(struct eb_meter *meter);
