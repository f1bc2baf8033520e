#include "base/suggest.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"

enum {
	LONGEST_WORD = 64
};

static bool same(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, substitutions, and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size)
{
	uint8_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = { 0 };

	for (size_t i = 0; i <= a_size; i++) {
		for (size_t j = 0; j <= b_size; j++) {
			if (i == 0 || j == 0) {
				cost[i][j] = (uint8_t)(i + j);
				continue;
			}

			int best = EB_MIN(cost[i - 1][j], cost[i][j - 1]) + 1;

			best = EB_MIN(best, cost[i - 1][j - 1] + !same(a[i - 1], b[j - 1]));
			if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
				best = EB_MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = (uint8_t)best;
		}
	}
	return cost[a_size][b_size];
}

void eb_suggest(struct eb_suggestion *suggestion, const char *candidate)
{
	size_t typed_size = strlen(suggestion->typed);
	size_t candidate_size = strlen(candidate);

	if (typed_size < 2 || typed_size > LONGEST_WORD || candidate_size > LONGEST_WORD)
		return;

	size_t distance = edit_distance(suggestion->typed, typed_size, candidate, candidate_size);
	bool close = distance <= (typed_size < 6 ? 1 : 2);
	bool abbreviation =
		typed_size >= 3 && strncasecmp(suggestion->typed, candidate, typed_size) == 0;

	if ((close || abbreviation) && (!suggestion->best || distance < suggestion->distance)) {
		suggestion->best = candidate;
		suggestion->distance = distance;
	}
}
