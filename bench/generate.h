/* generate.h - seeded sample files: Terraform states that can be edited, and random bytes.
 *
 * A sample is a recipe, not bytes, so one of any size is streamed in constant memory. The same
 * recipe gives the same bytes everywhere; samples with different seeds share no chunk.
 */
#pragma once
#include "base/buf.h"

enum eb_sample_kind {
	EB_SAMPLE_STATE,  /* indented JSON, as Terraform writes it; gzip -6 shrinks it about tenfold
			   */
	EB_SAMPLE_RANDOM, /* incompressible */
};

/* No state is shorter. */
#define EB_SAMPLE_STATE_MIN 512

/* Set the first three fields and leave the rest zero. */
struct eb_sample {
	enum eb_sample_kind kind;
	uint64_t seed;
	uint64_t size; /* exact until the first edit */

	uint64_t saves;
	uint64_t *edits; /* offsets in the unedited state, in order */
	size_t edit_count;
};

/* Makes a state's next save: the serial goes up, and `count` values spread over the whole file
 * change in content and length. Earlier edits stay. */
void eb_sample_edit(struct eb_sample *sample, size_t count);
void eb_sample_clear(struct eb_sample *sample);

void eb_sample_append(const struct eb_sample *sample, struct eb_buf *out);

/* Creates or overwrites the file. */
int eb_sample_write(const struct eb_sample *sample, const char *path, struct eb_error *err);
