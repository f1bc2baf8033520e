/* sequence.h - repeatable pseudo-random numbers (SplitMix64). Never for secrets.
 *
 * Where files are cut depends on these numbers, so they can never change.
 */
#pragma once
#include <endian.h>
#include <stdint.h>
#include <string.h>

/* The state starts as the seed. */
static inline uint64_t eb_sequence_next(uint64_t *state)
{
	uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);

	z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
	return z ^ (z >> 31);
}

static inline void eb_sequence_fill(uint64_t *state, uint8_t *out, size_t size)
{
	for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t word = htole64(eb_sequence_next(state));

		memcpy(out + at, &word, size - at < sizeof(word) ? size - at : sizeof(word));
	}
}
