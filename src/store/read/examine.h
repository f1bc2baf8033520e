/* examine.h - find out whether stored bytes are a whole state, reading as few as will tell. */
#pragma once
#include "store/read/reader.h"

/* Gives the scan what it needs of a stretch of the file. */
int eb_examine_stretch(const struct eb_ctx *ctx, struct eb_reader *reader, uint64_t offset,
		       uint64_t end, struct eb_state_scan *scan, struct eb_error *err);

/* Its context is a struct eb_io. */
eb_examiner eb_examine;
