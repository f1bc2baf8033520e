/* reader_parts.h - what a writer needs of the reader that is its base. */
#pragma once
#include "store/read/manifest.h"
#include "store/read/reader.h"

/* A reader that has neither read nor pinned anything yet. */
struct eb_reader *eb_reader_new(struct eb_store *store, const struct eb_name *name,
				const struct eb_generation *generation, int64_t revision);

/* Makes a reader keep its generation, if it does not yet. */
int eb_reader_hold(struct eb_reader *reader, struct eb_error *err);

/* Gives a new reader the layout, which is left empty, and the pin of the commit that made it. */
void eb_reader_adopt(struct eb_reader *reader, struct eb_layout *layout, uint64_t pin);

const struct eb_source *eb_reader_source(const struct eb_reader *reader);

/* Loaded once, and valid as long as the reader. */
int eb_reader_layout(struct eb_reader *reader, const struct eb_layout **layout,
		     struct eb_error *err);

/* Lends a stretch of the file to `sink`, fetching nothing beyond it. */
int eb_reader_lend(struct eb_reader *reader, uint64_t offset, uint64_t size, eb_sink *sink,
		   void *context, struct eb_error *err);
