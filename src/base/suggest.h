/* suggest.h - find the word that a typing mistake was meant to be. */
#pragma once
#include <stddef.h>

/* Start it as { .typed = word }, and offer it each candidate. It borrows both. */
struct eb_suggestion {
	const char *typed;
	const char *best; /* NULL: nothing was close enough */
	size_t distance;
};

void eb_suggest(struct eb_suggestion *suggestion, const char *candidate);
