#include <stdlib.h>
#include <string.h>

#include "store/format/state_scan.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct eb_state_info scan_in_pieces(const struct eb_state_scan *start, struct eb_span bytes,
					   size_t piece)
{
	struct eb_state_scan scan = *start;

	for (size_t at = 0; at < bytes.size; at += piece)
		eb_state_scan_feed(&scan,
				   eb_span_of(bytes.data + at, EB_MIN(piece, bytes.size - at)));
	return eb_state_scan_result(&scan);
}

/* Pieces shorter than a block are read byte by byte, so this compares the two ways of reading. */
static void compare_ways(const struct eb_state_scan *start, struct eb_span bytes)
{
	struct eb_state_info at_once = scan_in_pieces(start, bytes, bytes.size);
	struct eb_state_info by_bytes = scan_in_pieces(start, bytes, 63);

	if (at_once.kind != by_bytes.kind || at_once.whole != by_bytes.whole ||
	    at_once.serial != by_bytes.serial || strcmp(at_once.lineage, by_bytes.lineage) != 0)
		abort();
}

static void scan_long_head(struct eb_state_scan *scan)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf file = { 0 };

	eb_buf_printf(&file, "{\n  \"version\": 4,\n  \"serial\": 1,\n  \"lineage\": \"l\",\n"
			     "  \"resources\": [\n");
	while (file.size < EB_SCAN_HEAD)
		eb_buf_printf(&file, "    \"%0500d\",\n", 0);
	eb_state_scan_feed(scan, eb_buf_span(&file));
}

/* The input is a whole file, and then the end of a long state in Terraform's layout. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct eb_state_scan start;
	static struct eb_state_scan after_head;

	if (after_head.offset == 0)
		scan_long_head(&after_head);
	compare_ways(&start, eb_span_of(data, size));
	compare_ways(&after_head, eb_span_of(data, size));
	return 0;
}
