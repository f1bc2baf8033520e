#include "cli/output.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "base/system.h"
#include "cli/cli.h"

enum {
	STOP_CHECK_MS = 200,
	COLUMN_GAP = 2,
	METER_DELAY_MS = 300,
	METER_INTERVAL_MS = 100,
	METER_BAR_WIDTH = 24,
};

EB_PRINTF(1, 0)
static char *escaped(const char *format, va_list arguments)
{
	EB_AUTO_FREE char *raw = NULL;

	if (vasprintf(&raw, format, arguments) < 0)
		abort();
	return eb_escape(raw);
}

void eb_print(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	EB_AUTO_FREE char *line = escaped(format, arguments);
	va_end(arguments);
	(void)puts(line);
}

void eb_remark(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	EB_AUTO_FREE char *line = escaped(format, arguments);
	va_end(arguments);
	(void)fflush(stdout);
	(void)fprintf(stderr, "%s\n", line);
}

int eb_output_sink(struct eb_span bytes, void *fd, struct eb_error *err)
{
	struct pollfd output = { .fd = *(const int *)fd, .events = POLLOUT };

	for (size_t done = 0; done < bytes.size;) {
		if (eb_ctx_cancelled(eb_cli_ctx))
			return eb_error_set(err, -EINTR, "interrupted");

		ssize_t n = write(output.fd, bytes.data + done, bytes.size - done);

		if (n >= 0)
			done += (size_t)n;
		else if (errno == EAGAIN) /* whoever shares the pipe made it non-blocking */
			poll(&output, 1, -1);
		else if (errno != EINTR)
			return eb_error_errno(err, "cannot write the output");
	}
	return 0;
}

ssize_t eb_input_read(int fd, void *out, size_t size)
{
	struct pollfd input = { .fd = fd, .events = POLLIN };

	/* The timeout covers a signal that arrives between the check and the wait. */
	while (!eb_ctx_cancelled(eb_cli_ctx)) {
		if (poll(&input, 1, STOP_CHECK_MS) <= 0)
			continue;

		ssize_t n = read(fd, out, size);

		if (n >= 0 || (errno != EINTR && errno != EAGAIN))
			return n < 0 ? -errno : n;
	}
	return -EINTR;
}

struct eb_table eb_table_new(const char *headings)
{
	struct eb_table table = { 0 };
	EB_AUTO_FREE char *copy = eb_strdup(headings);
	bool shown = headings[strspn(headings, "\t>")] != '\0';

	for (char *rest = copy; rest; table.columns++) {
		const char *heading = strsep(&rest, "\t");

		if (*heading == '>')
			table.right_aligned |= UINT32_C(1) << table.columns;
		if (shown)
			eb_table_cell(&table, "%s", heading + (*heading == '>'));
	}
	return table;
}

void eb_table_cell(struct eb_table *table, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	EB_PUSH(table->cells, table->cell_count, escaped(format, arguments));
	va_end(arguments);
}

void eb_table_row(struct eb_table *table, const char *const *cells)
{
	for (size_t i = 0; i < table->columns; i++)
		eb_table_cell(table, "%s", cells[i] ? cells[i] : "-");
}

struct eb_short_text eb_number_text(uint64_t number)
{
	struct eb_short_text out;

	(void)snprintf(out.text, sizeof(out.text), "%" PRIu64, number);
	return out;
}

void eb_table_field(struct eb_table *table, const char *label, const char *format, ...)
{
	va_list arguments;

	eb_table_cell(table, "%s", label);
	va_start(arguments, format);
	EB_PUSH(table->cells, table->cell_count, escaped(format, arguments));
	va_end(arguments);
}

/* In terminal cells. Needs a UTF-8 locale, without which it counts bytes. */
static size_t width_of(const char *text)
{
	mbstate_t state = { 0 };
	size_t width = 0;

	for (size_t left = strlen(text); left > 0;) {
		wchar_t character = 0;
		size_t size = mbrtowc(&character, text, left, &state);

		if (size == 0 || size > left)
			return width + left;

		int cells = wcwidth(character);

		width += cells < 0 ? 1 : (size_t)cells;
		text += size;
		left -= size;
	}
	return width;
}

static void print_rows(const struct eb_table *table)
{
	EB_AUTO_FREE size_t *widths = eb_alloc(table->columns, sizeof(*widths));
	size_t owed = 0; /* spaces, printed only if something follows them */

	for (size_t i = 0; i < table->cell_count; i++) {
		size_t width = width_of(table->cells[i]);

		widths[i % table->columns] = EB_MAX(widths[i % table->columns], width);
	}
	for (size_t i = 0; i < table->cell_count; i++) {
		size_t column = i % table->columns;
		size_t padding = widths[column] - width_of(table->cells[i]);
		bool right = table->right_aligned & (UINT32_C(1) << column);

		owed += right ? padding : 0;
		if (table->cells[i][0]) {
			printf("%*s%s", (int)owed, "", table->cells[i]);
			owed = 0;
		}
		owed += COLUMN_GAP + (right ? 0 : padding);
		if (column + 1 == table->columns || i + 1 == table->cell_count) {
			putchar('\n');
			owed = 0;
		}
	}
}

void eb_table_print(const struct eb_table *table)
{
	locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
	locale_t before = uselocale(utf8);

	print_rows(table);
	uselocale(before);
	if (utf8)
		freelocale(utf8);
}

void eb_table_clear(struct eb_table *table)
{
	eb_free_strings(table->cells, table->cell_count);
	*table = (struct eb_table){ 0 };
}

struct eb_meter eb_meter_start(const char *label, uint64_t total)
{
	const char *terminal = getenv("TERM");
	int64_t now = eb_monotonic_ms();

	return (struct eb_meter){
		.label = label,
		.total = total,
		.started_ms = now,
		.next_draw_ms = now + METER_DELAY_MS,
		.enabled = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0),
	};
}

static void describe_progress(const struct eb_meter *meter, uint64_t bytes, int64_t elapsed_ms,
			      struct eb_buf *line)
{
	if (meter->total) {
		double share = EB_MIN((double)bytes / (double)meter->total, 1.0);

		eb_buf_printf(line, "%3d%% [", (int)(share * 100));
		for (int i = 0; i < METER_BAR_WIDTH; i++)
			eb_buf_append(line, i < (int)(share * METER_BAR_WIDTH) ? "#" : "-", 1);
		eb_buf_printf(line, "] %s of ", eb_text_size(bytes).text);
	}
	eb_buf_printf(line, "%s  %s/s", eb_text_size(meter->total ? meter->total : bytes).text,
		      eb_text_size(bytes * 1000 / (uint64_t)elapsed_ms).text);
}

void eb_meter_update(uint64_t bytes, void *meter)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf line = { 0 };
	struct eb_meter *self = meter;
	struct winsize window = { 0 };

	if (!self->enabled || eb_monotonic_ms() < self->next_draw_ms)
		return;

	EB_AUTO_FREE char *label = eb_escape(self->label);
	int64_t now = eb_monotonic_ms();

	/* A line that wraps cannot be drawn over. No character is wider than its bytes. */
	ioctl(STDERR_FILENO, TIOCGWINSZ, &window);

	size_t room = (window.ws_col ? window.ws_col : 80U) - 1;

	describe_progress(self, bytes, now - self->started_ms, &line);
	if (line.size + COLUMN_GAP + strlen(label) <= room)
		eb_buf_printf(&line, "%*s%s", COLUMN_GAP, "", label);
	(void)fprintf(stderr, "\r%.*s\033[K", (int)room, eb_buf_text(&line));
	self->next_draw_ms = now + METER_INTERVAL_MS;
	self->drawn = true;
}

void eb_meter_end(struct eb_meter *meter)
{
	if (meter->drawn)
		(void)fputs("\r\033[K", stderr);
	meter->drawn = false;
}

void eb_json_print(const json_t *value)
{
	/* A terminal that does not expect UTF-8 would take some of its bytes for controls. */
	size_t safety = isatty(STDOUT_FILENO) ? JSON_ENSURE_ASCII : 0;
	EB_AUTO_FREE char *json = eb_json_dump(value, JSON_INDENT(2) | safety);

	(void)puts(json);
}
