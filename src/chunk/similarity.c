/* A boundary hash is the CRC-32 of its KiB.
 *
 * A sketch is a one-permutation min-hash. Every window of 32 bytes is hashed; five bits of the
 * hash choose a slot, and each slot keeps a byte, never zero, of the least hash it was offered.
 * Two files agree in a slot about as often as a window of either is in both.
 *
 * Neither is keyed, so both can confirm a guess at the bytes: keep them as secret as the bytes.
 */
#include "chunk/similarity.h"

#include <zlib.h>

#include "base/sequence.h"
#include "chunk/gear.h"

struct eb_boundary_hashes eb_boundary_hashes_of(struct eb_span chunk)
{
	size_t size = EB_MIN(chunk.size, EB_KIB);

	if (size == 0)
		return (struct eb_boundary_hashes){ 0 };
	return (struct eb_boundary_hashes){
		.head = (uint32_t)crc32_z(0, chunk.data, size),
		.tail = (uint32_t)crc32_z(0, chunk.data + chunk.size - size, size),
	};
}

struct eb_sketch eb_sketch_of(struct eb_span start)
{
	const uint64_t *gear = eb_gear_table();
	size_t size = EB_MIN(start.size, EB_SKETCH_INPUT);
	uint64_t least[EB_SKETCH_SIZE];
	struct eb_sketch sketch = { 0 };
	uint64_t window = 0;

	memset(least, 0xff, sizeof(least));
	for (size_t i = 0; i < size; i++) {
		window = (window << 2) + gear[start.data[i]];

		uint64_t state = window;
		uint64_t hash = eb_sequence_next(&state);
		size_t slot = hash % EB_SKETCH_SIZE;

		if (hash < least[slot]) {
			least[slot] = hash;
			sketch.bytes[slot] = (uint8_t)(1 + hash / EB_SKETCH_SIZE % 255);
		}
	}
	return sketch;
}

unsigned eb_sketch_similarity(const struct eb_sketch *a, const struct eb_sketch *b)
{
	unsigned used = 0;
	unsigned same = 0;

	for (size_t i = 0; i < EB_SKETCH_SIZE; i++) {
		if (a->bytes[i] == 0 && b->bytes[i] == 0)
			continue;
		used++;
		same += a->bytes[i] == b->bytes[i];
	}
	return used > 0 ? 100 * same / used : 0;
}
