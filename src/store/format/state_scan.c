#include "store/format/state_scan.h"

#include <stdlib.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define BLOCK 64
#define INDENT 2

enum step {
	BEFORE_OBJECT,
	BEFORE_KEY,
	IN_KEY,
	BEFORE_COLON,
	BEFORE_VALUE,
	IN_TEXT,
	IN_WORD, /* a number, true, false or null */
	IN_NESTED,
	AFTER_VALUE,
};

enum member {
	VERSION = 1 << 0,
	TERRAFORM_VERSION = 1 << 1,
	SERIAL = 1 << 2,
	LINEAGE = 1 << 3,
	ENCRYPTED_DATA = 1 << 4,
	ENCRYPTION_VERSION = 1 << 5,
};

bool eb_is_state(const struct eb_state_info *info)
{
	return info->kind == EB_STATE_PLAIN || info->kind == EB_STATE_ENCRYPTED;
}

static enum eb_state_kind kind_of(unsigned found)
{
	if ((found & ENCRYPTED_DATA) && (found & (ENCRYPTION_VERSION | LINEAGE)))
		return EB_STATE_ENCRYPTED;
	if ((found & SERIAL) && (found & (TERRAFORM_VERSION | LINEAGE)))
		return EB_STATE_PLAIN;
	return EB_STATE_NONE;
}

static unsigned member_named(const char *key)
{
	static const char *const keys[] = { "version", "terraform_version", "serial",
					    "lineage", "encrypted_data",    "encryption_version" };

	for (size_t i = 0; i < EB_COUNT(keys); i++) {
		if (strcmp(key, keys[i]) == 0)
			return 1U << i;
	}
	return 0;
}

static bool is_space(uint8_t byte)
{
	return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static bool opens(uint8_t byte)
{
	return byte == '{' || byte == '[';
}

static bool closes(uint8_t byte)
{
	return byte == '}' || byte == ']';
}

static void pass_byte(struct eb_json_place *place, uint8_t byte)
{
	if (place->escaped)
		place->escaped = false;
	else if (byte == '\\')
		place->escaped = true;
	else if (byte == '"')
		place->in_string = !place->in_string;
	else if (!place->in_string && opens(byte))
		place->depth++;
	else if (!place->in_string && closes(byte))
		place->depth--;
}

/* One bit for each byte of a block. */
struct marks {
	uint64_t quotes;
	uint64_t backslashes;
	uint64_t brackets;
};

static struct marks marks_of(const uint8_t *block)
{
	struct marks marks = { 0 };

#ifdef __SSE2__
#pragma GCC unroll 4
	for (unsigned i = 0; i < BLOCK; i += sizeof(__m128i)) {
		__m128i bytes = _mm_loadu_si128((const void *)(block + i));
		__m128i folded = _mm_or_si128(bytes, _mm_set1_epi8('{' - '['));
		__m128i quotes = _mm_cmpeq_epi8(bytes, _mm_set1_epi8('"'));
		__m128i backslashes = _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\'));
		__m128i brackets = _mm_or_si128(_mm_cmpeq_epi8(folded, _mm_set1_epi8('{')),
						_mm_cmpeq_epi8(folded, _mm_set1_epi8('}')));

		marks.quotes |= (uint64_t)_mm_movemask_epi8(quotes) << i;
		marks.backslashes |= (uint64_t)_mm_movemask_epi8(backslashes) << i;
		marks.brackets |= (uint64_t)_mm_movemask_epi8(brackets) << i;
	}
#else
	for (unsigned i = 0; i < BLOCK; i++) {
		marks.quotes |= (uint64_t)(block[i] == '"') << i;
		marks.backslashes |= (uint64_t)(block[i] == '\\') << i;
		marks.brackets |= (uint64_t)(opens(block[i]) || closes(block[i])) << i;
	}
#endif
	return marks;
}

/* As pass_byte() on each byte of a block. Returns false, and changes nothing, if the value of the
 * top object's member ends in it. */
static bool pass_block(struct eb_json_place *place, const uint8_t *block)
{
	struct marks marks = marks_of(block);
	uint64_t escaped = place->escaped;
	uint64_t depth = place->depth;
	bool escapes_next = false;

	for (uint64_t left = marks.backslashes & ~escaped; left;) {
		uint64_t bit = left & -left;

		escaped |= bit << 1;
		escapes_next = bit >> (BLOCK - 1);
		left &= ~(bit | bit << 1);
	}

	uint64_t quoted = marks.quotes & ~escaped;

	if (depth == 1 && quoted)
		return false;
#pragma GCC unroll 6
	/* Each bit becomes the parity of the quotes up to it. */
	for (unsigned shift = 1; shift < BLOCK; shift *= 2)
		quoted ^= quoted << shift;
	if (place->in_string)
		quoted = ~quoted;
	for (uint64_t left = marks.brackets & ~quoted & ~escaped; left; left &= left - 1) {
		depth = opens(block[__builtin_ctzll(left)]) ? depth + 1 : depth - 1;
		if (depth == 1)
			return false;
	}
	*place = (struct eb_json_place){ depth, quoted >> (BLOCK - 1), escapes_next };
	return true;
}

static void conclude(struct eb_state_scan *scan)
{
	scan->info.whole = true;
	scan->need = EB_SCAN_NEEDS_NOTHING;
}

/* Nothing says where such a file should end, so it counts as whole. But zeros are what a crash
 * or a preallocation leaves in place of an object's end. */
static void not_json(struct eb_state_scan *scan, uint8_t byte)
{
	conclude(scan);
	if (byte == 0 && scan->found)
		scan->info.whole = false;
	else
		scan->found = 0;
}

static void begin(struct eb_state_scan *scan, enum step step)
{
	scan->step = step;
	scan->text_size = 0;
	scan->text[0] = '\0';
}

static void keep(struct eb_state_scan *scan, uint8_t byte)
{
	if (scan->text_size == EB_LINEAGE_MAX)
		return;
	scan->text[scan->text_size++] = (char)(byte >= ' ' && byte <= '~' ? byte : '?');
	scan->text[scan->text_size] = '\0';
}

static void end_value(struct eb_state_scan *scan)
{
	bool is_number =
		scan->step == IN_WORD && strspn(scan->text, "0123456789") == scan->text_size;

	if (scan->member == SERIAL && is_number) {
		scan->found |= SERIAL;
		scan->serial_offset = scan->offset - scan->text_size;
		scan->serial_size = scan->text_size;
		scan->info.serial = strtoull(scan->text, NULL, 10);
	} else if (scan->member == LINEAGE && scan->step == IN_TEXT) {
		scan->found |= LINEAGE;
		memcpy(scan->info.lineage, scan->text, scan->text_size + 1);
	}
	scan->step = AFTER_VALUE;
}

static void take_quoted(struct eb_state_scan *scan, uint8_t byte)
{
	pass_byte(&scan->place, byte);
	if (scan->step == IN_KEY && byte < ' ' && !is_space(byte)) {
		not_json(scan, byte);
	} else if (scan->place.in_string) {
		keep(scan, byte);
	} else if (scan->step == IN_TEXT) {
		end_value(scan);
	} else {
		scan->member = member_named(scan->text);
		scan->found |= scan->member & ~(unsigned)(SERIAL | LINEAGE);
		scan->step = BEFORE_COLON;
	}
}

static bool is_in_word(uint8_t byte)
{
	return byte && strchr("0123456789+-.Eaeflnrstu", byte);
}

static void take_punctuation(struct eb_state_scan *scan, uint8_t byte)
{
	static const uint8_t bom[] = { 0xef, 0xbb, 0xbf };
	enum step step = scan->step;

	if (is_space(byte) ||
	    (step == BEFORE_OBJECT && scan->offset < sizeof(bom) && byte == bom[scan->offset]))
		return;
	pass_byte(&scan->place, byte);
	if ((step == BEFORE_OBJECT && byte == '{') || (step == AFTER_VALUE && byte == ',')) {
		scan->step = BEFORE_KEY;
	} else if ((step == BEFORE_KEY || step == AFTER_VALUE) && byte == '}') {
		conclude(scan);
	} else if ((step == BEFORE_KEY || step == BEFORE_VALUE) && byte == '"') {
		begin(scan, step == BEFORE_KEY ? IN_KEY : IN_TEXT);
	} else if (step == BEFORE_COLON && byte == ':') {
		scan->step = BEFORE_VALUE;
	} else if (step == BEFORE_VALUE && opens(byte)) {
		scan->step = IN_NESTED;
	} else if (step == BEFORE_VALUE && is_in_word(byte)) {
		begin(scan, IN_WORD);
		keep(scan, byte);
	} else {
		not_json(scan, byte);
	}
}

static void take_byte(struct eb_state_scan *scan, uint8_t byte)
{
	if (scan->step == IN_WORD && !is_in_word(byte))
		end_value(scan);
	if (scan->step == IN_WORD) {
		keep(scan, byte);
	} else if (scan->step == IN_KEY || scan->step == IN_TEXT) {
		take_quoted(scan, byte);
	} else if (scan->step == IN_NESTED) {
		pass_byte(&scan->place, byte);
		if (scan->place.depth == 1)
			scan->step = AFTER_VALUE;
	} else {
		take_punctuation(scan, byte);
	}
}

static void take_bytes(struct eb_state_scan *scan, struct eb_span bytes)
{
	for (size_t at = 0; at < bytes.size && scan->need == EB_SCAN_NEEDS_ALL;) {
		size_t size = EB_MIN(bytes.size - at, BLOCK);
		bool unwanted = scan->step == IN_NESTED ||
				(scan->step == IN_TEXT && scan->member != LINEAGE);

		if (unwanted && size == BLOCK && pass_block(&scan->place, bytes.data + at)) {
			scan->offset += size;
		} else {
			for (size_t i = 0; i < size && scan->need == EB_SCAN_NEEDS_ALL; i++) {
				take_byte(scan, bytes.data[at + i]);
				scan->offset++;
			}
		}
		at += size;
	}
}

static void keep_tail(struct eb_state_scan *scan, struct eb_span bytes)
{
	size_t added = EB_MIN(bytes.size, EB_SCAN_TAIL);
	size_t kept = EB_MIN(scan->tail_size, EB_SCAN_TAIL - added);

	memmove(scan->tail, scan->tail + scan->tail_size - kept, kept);
	memcpy(scan->tail + kept, bytes.data + bytes.size - added, added);
	scan->tail_size = kept + added;
}

/* The depth at the tail's end, going by the indent of its first line; it stays 0 once it has
 * been. False if the tail has no line that could be inside the top object. */
static bool depth_by_indent(const struct eb_state_scan *scan, uint64_t *depth)
{
	const uint8_t *end = scan->tail + scan->tail_size;
	const uint8_t *line = memchr(scan->tail, '\n', scan->tail_size);
	const uint8_t *at = line;

	for (; at && at < end && is_space(*at); at++) {
		if (*at == '\n')
			line = at;
	}
	if (!at || at == end)
		return false;

	struct eb_json_place place = { .depth = (size_t)(at - line - 1) / INDENT + closes(*at) };

	if (place.depth == 0)
		return false;
	while (at < end && place.depth > 0)
		pass_byte(&place, *at++);
	*depth = place.depth;
	return true;
}

static bool tail_will_tell(const struct eb_state_scan *scan)
{
	uint64_t depth = 0;

	return (scan->found & VERSION) && (scan->found & SERIAL) && (scan->found & LINEAGE) &&
	       depth_by_indent(scan, &depth) && depth == scan->place.depth;
}

static bool tail_ends_object(const struct eb_state_scan *scan)
{
	uint64_t depth = 0;

	return memmem(scan->tail, scan->tail_size, "\n}", 2) ||
	       (depth_by_indent(scan, &depth) && depth == 0);
}

void eb_state_scan_feed(struct eb_state_scan *scan, struct eb_span bytes)
{
	while (bytes.size > 0 && scan->need == EB_SCAN_NEEDS_ALL) {
		size_t size = EB_MIN(bytes.size, EB_SCAN_HEAD - scan->offset % EB_SCAN_HEAD);

		take_bytes(scan, eb_span_of(bytes.data, size));
		keep_tail(scan, eb_span_of(bytes.data, size));
		bytes = eb_span_of(bytes.data + size, bytes.size - size);
		if (scan->need == EB_SCAN_NEEDS_ALL && scan->offset % EB_SCAN_HEAD == 0 &&
		    tail_will_tell(scan))
			scan->need = EB_SCAN_NEEDS_TAIL;
	}
	if (bytes.size > 0 && scan->need == EB_SCAN_NEEDS_TAIL)
		keep_tail(scan, bytes);
}

struct eb_state_info eb_state_scan_result(const struct eb_state_scan *scan)
{
	struct eb_state_info info = scan->info;

	info.kind = kind_of(scan->found);
	if (scan->need == EB_SCAN_NEEDS_TAIL)
		info.whole = tail_ends_object(scan);
	return eb_is_state(&info)
		       ? info
		       : (struct eb_state_info){ .kind = info.kind, .whole = info.whole };
}
