/* record_file.h - entries, histories and manifests to and from bytes; see proto/store.proto.
 *
 * Decoding distrusts its input: it bounds every length and gives EB_E_CORRUPT, or EB_E_TOO_NEW for
 * a kind from a later format, leaving its output empty. Encoding replaces the contents of `out`.
 */
#pragma once
#include <protobuf-c/protobuf-c.h>

#include "store/format/types.h"

#define EB_MANIFEST_ITEMS_MAX 1024

void eb_generation_encode(const struct eb_generation *generation, struct eb_buf *out);
int eb_generation_decode(struct eb_span bytes, struct eb_generation *generation,
			 struct eb_error *err);

void eb_entry_encode(const struct eb_entry *entry, struct eb_buf *out);
int eb_entry_decode(struct eb_span bytes, struct eb_entry *entry, struct eb_error *err);

void eb_history_encode(const struct eb_history *history, struct eb_buf *out);
int eb_history_decode(struct eb_span bytes, struct eb_history *history, struct eb_error *err);

/* A pin holds a manifest of one item. The caller frees *items. */
void eb_manifest_encode(const struct eb_chunk_ref *items, size_t count, struct eb_buf *out);
int eb_manifest_decode(struct eb_span bytes, struct eb_chunk_ref **items, size_t *count,
		       struct eb_error *err);
