/* commit.h - publish a finished writer's pieces as a file's next generation.
 *
 * C1  Each chunk that the generation names is put in the commit itself; or was stamped under a
 *     writer key that the commit compares (upload.h); or belongs to a base generation that a name
 *     still retains, and the commit compares that name's entry and history.
 * C2  If the base has lost its name, its chunks are stamped like the writer's own.
 */
#pragma once
#include "store/read/reader.h"
#include "store/tree/publish.h"
#include "store/write/encode.h"

/* `base` is the generation that the pieces borrowed from, or NULL. Of `content` the root, sketch,
 * state and added bytes count. Results as for eb_writer_commit(); a reader takes the pieces'
 * layout. */
int eb_commit(const struct eb_ctx *ctx, struct eb_encoder *encoder, const struct eb_source *base,
	      const struct eb_generation *content, const struct eb_save *save,
	      struct eb_entry *entry, struct eb_reader **reader, struct eb_error *err);
