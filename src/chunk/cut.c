/* The cut rule. No reader depends on it, but writers that cut differently share no chunks.
 *
 * G[0..255] are the first 256 outputs of SplitMix64 from the seed 0x65746364626c6f62, which is
 * "etcdblob" in ASCII. The hash at a length n covers the 64 bytes before it:
 *
 *   H(n) = the sum over i = 0..63 of (G[byte[n - 1 - i]] << i), modulo 2^64
 *
 * A chunk ends at the least n for which the top bits of H(n) are zero:
 *
 *   128 KiB <= n < 256 KiB   17 bits
 *   256 KiB <= n < 512 KiB   16 bits
 *   512 KiB <= n < 1 MiB     14 bits
 *   n = 1 MiB                always
 *
 * In an encrypted namespace G comes from the data key (see cipher.c), so that someone without it
 * cannot work out where a file that they know is cut.
 *
 * The test eases as a chunk grows because repetitive text has few distinct windows, and would
 * often run to the limit, where a cut depends on position and not on content.
 */
#include "chunk/cut.h"

#include "base/sequence.h"
#include "chunk/crypto.h"
#include "chunk/gear.h"

enum {
	WINDOW = 64
};

static const struct {
	size_t end;
	unsigned zero_bits;
} zones[] = {
	{ EB_CHUNK_AVERAGE, 17 },
	{ 2 * EB_CHUNK_AVERAGE, 16 },
	{ EB_CHUNK_MAX, 14 },
};

static pthread_once_t table_filled = PTHREAD_ONCE_INIT;
static uint64_t table[256];

static void fill_table(void)
{
	uint64_t state = UINT64_C(0x65746364626c6f62);

	for (size_t i = 0; i < EB_COUNT(table); i++)
		table[i] = eb_sequence_next(&state);
}

const uint64_t *eb_gear_table(void)
{
	pthread_once(&table_filled, fill_table);
	return table;
}

/* The least n in [from, end) with H(n) under the limit, or 0. */
static size_t search(const uint64_t *gear, const uint8_t *bytes, size_t from, size_t end,
		     uint64_t limit)
{
	uint64_t hash = 0;

	for (size_t i = from - WINDOW; i < from - 1; i++)
		hash = 2 * hash + gear[bytes[i]];
#pragma GCC unroll 8
	for (size_t n = from; n < end; n++) {
		hash = 2 * hash + gear[bytes[n - 1]];
		if (__builtin_expect(hash < limit, 0))
			return n;
	}
	return 0;
}

size_t eb_cut(const struct eb_cipher *cipher, struct eb_span bytes, size_t searched)
{
	const uint64_t *gear = cipher ? eb_ring_of(cipher)->gear : eb_gear_table();
	size_t from = EB_MAX(EB_CHUNK_MIN, searched + 1);

	for (size_t i = 0; i < EB_COUNT(zones); i++) {
		size_t end = EB_MIN(zones[i].end, bytes.size + 1);

		if (from >= end)
			continue;

		size_t cut = search(gear, bytes.data, from, end,
				    UINT64_C(1) << (64 - zones[i].zero_bits));

		if (cut > 0)
			return cut;
		from = end;
	}
	return bytes.size >= EB_CHUNK_MAX ? EB_CHUNK_MAX : 0;
}
