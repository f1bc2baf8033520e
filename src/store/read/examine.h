/* examine.h - find out whether stored bytes are sound, or a whole state. */
#pragma once
#include "store/read/reader.h"

/* Gives the scan what it needs of a stretch of the file. */
int eb_examine_stretch(const struct eb_ctx *ctx, struct eb_reader *reader, uint64_t offset,
		       uint64_t end, struct eb_state_scan *scan, struct eb_error *err);

/* Its context is a struct eb_io. */
eb_examiner eb_examine;

/* Reads all of a file's or a bundle's generation: EB_E_CORRUPT if it is damaged. */
int eb_generation_check(const struct eb_ctx *ctx, struct eb_io *io, const struct eb_name *name,
			const struct eb_generation *generation, int64_t revision,
			struct eb_error *err);
