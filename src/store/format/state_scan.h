/* state_scan.h - tell from a file's bytes, as they pass, whether it is a state and is whole.
 *
 * Only the members of the top object are parsed. Below them, strings and brackets are counted and
 * nothing is validated. What follows the top object is ignored.
 *
 * Terraform indents each line by its depth, and a JSON string holds no line break. So in that
 * layout any line tells its own depth, and only the head and the tail need be read. That is relied
 * on once the head has shown it to be true. One-line JSON, as from OpenTofu, is read to its end.
 */
#pragma once
#include "base/buf.h"
#include "base/memory.h"

#define EB_LINEAGE_MAX 64
#define EB_SCAN_HEAD (64 * EB_KIB) /* the layout is tested after each such stretch */
#define EB_SCAN_TAIL (4 * EB_KIB)

/* The numbers are part of the stored format. */
enum eb_state_kind {
	EB_STATE_UNKNOWN = 0, /* not recorded, as in format 1 */
	EB_STATE_NONE = 1,    /* any other file */
	EB_STATE_PLAIN = 2,
	EB_STATE_ENCRYPTED = 3, /* by OpenTofu */
};

struct eb_state_info {
	enum eb_state_kind kind;
	bool whole; /* false if it is empty or blank, or is a JSON object that never ends */
	uint64_t serial;
	char lineage[EB_LINEAGE_MAX + 1]; /* its start, with '?' for all but printable ASCII */
};

/* Plain or encrypted, and whole or not. */
bool eb_is_state(const struct eb_state_info *info);

enum eb_scan_need {
	EB_SCAN_NEEDS_ALL,
	EB_SCAN_NEEDS_TAIL, /* all but the last EB_SCAN_TAIL bytes may be left out */
	EB_SCAN_NEEDS_NOTHING,
};

struct eb_json_place {
	uint64_t depth;
	bool in_string;
	bool escaped; /* the next byte is */
};

/* All zeros is the start of a file. Callers read only `need`, and where the serial is. */
struct eb_state_scan {
	enum eb_scan_need need;
	uint64_t serial_offset;
	size_t serial_size;
	uint64_t offset;
	struct eb_json_place place;
	unsigned step;
	unsigned member; /* whose value is being read */
	unsigned found;
	char text[EB_LINEAGE_MAX + 1]; /* of the key or value being read */
	size_t text_size;
	struct eb_state_info info;
	uint8_t tail[EB_SCAN_TAIL];
	size_t tail_size;
};

/* The result does not depend on how the bytes are divided among calls. */
void eb_state_scan_feed(struct eb_state_scan *scan, struct eb_span bytes);
struct eb_state_info eb_state_scan_result(const struct eb_state_scan *scan);
