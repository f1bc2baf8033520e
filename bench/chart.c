/* A bar for each row, in a group for each step. All its text is our own, so none is escaped. */
#include <math.h>

#include "bench/report.h"

enum {
	WIDTH = 760,
	MARGIN = 16,
	BARS_AT = 140,
	LONGEST_BAR = 380,
	BAR_HEIGHT = 15,
	LINE_HEIGHT = 20,
	GROUP_GAP = 10,
};

static double best_seconds(const struct eb_results *results, struct eb_row_key key)
{
	double best = INFINITY;

	for (size_t i = 0; i < results->row_count; i++) {
		if (eb_same_work(results->rows[i].key, key))
			best = fmin(best,
				    eb_results_summary(results, results->rows[i].key).seconds);
	}
	return best;
}

static void draw_bar(const struct eb_results *results, struct eb_row_key key, int y,
		     struct eb_buf *out)
{
	struct eb_cost cost = eb_results_summary(results, key);
	double speed = eb_results_speed(results, key);
	int length = 1 + (int)(LONGEST_BAR * best_seconds(results, key) / cost.seconds);
	struct eb_short_text figure =
		isnan(speed) ? eb_show_seconds(cost.seconds) : eb_show_number(speed, " MiB/s");

	eb_buf_printf(out, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%s</text>\n", BARS_AT - 8,
		      y, eb_subject_names[key.subject]);
	eb_buf_printf(out, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"%s\"/>\n",
		      BARS_AT, y - BAR_HEIGHT + 3, length, BAR_HEIGHT,
		      key.subject <= EB_SUBJECT_LIBRARY ? "#1f6fb5" : "#a9b1ba");
	eb_buf_printf(out, "<text x=\"%d\" y=\"%d\">%s", BARS_AT + length + 8, y, figure.text);
	if (cost.etcd_bytes > 0)
		eb_buf_printf(out, ", %s to etcd", eb_show_bytes(cost.etcd_bytes).text);
	eb_buf_printf(out, "</text>\n");
}

void eb_report_chart(const struct eb_results *results, struct eb_buf *out)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf body = { 0 };
	enum eb_workload workload = results->rows[0].key.workload;
	int y = MARGIN + LINE_HEIGHT;

	for (size_t i = 0; i < results->row_count && results->rows[i].key.workload == workload;
	     i++) {
		struct eb_row_key key = results->rows[i].key;

		if (i == 0 || !eb_same_work(key, results->rows[i - 1].key)) {
			y += GROUP_GAP + LINE_HEIGHT;
			eb_buf_printf(
				&body,
				"<text x=\"%d\" y=\"%d\" font-weight=\"bold\">%s, %s</text>\n",
				MARGIN, y, eb_step_names[key.step], eb_show_size(key).text);
		}
		y += LINE_HEIGHT;
		draw_bar(results, key, y, &body);
	}
	y += MARGIN;
	eb_buf_printf(out,
		      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
		      "viewBox=\"0 0 %d %d\" font-family=\"sans-serif\" font-size=\"13\">\n"
		      "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n"
		      "<text x=\"%d\" y=\"%d\" font-size=\"16\">The %s workload: etcdblob in blue; "
		      "longer is faster within a group</text>\n%s</svg>\n",
		      WIDTH, y, WIDTH, y, MARGIN, MARGIN + LINE_HEIGHT - 4,
		      eb_workload_names[workload], eb_buf_text(&body));
}
