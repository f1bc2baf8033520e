/* dump.h - a whole namespace as a stream, with every value as it is stored.
 *
 * The stream is the settings; then the records in key order; then each chunk that they need, once,
 * after the record or manifest that names it. Keys are relative to the namespace's root.
 */
#pragma once
#include "backup/omission.h"
#include "store/namespace/namespace.h"

/* A function that returns non-zero ends the stream with that value. */
struct eb_dump_sink {
	int (*record)(const char *key, struct eb_span value, void *context, struct eb_error *err);
	int (*chunk)(const struct eb_id *id, struct eb_span stored, void *context,
		     struct eb_error *err);
	void *context;
};

struct eb_dump_totals {
	bool opened; /* false: it is encrypted and there was no key, so `files` is unknown */
	uint64_t files;
	uint64_t records;
	uint64_t chunks;
};

/* One moment of a namespace. All zeros may be cleared. */
struct eb_dump {
	struct eb_buf settings;
	int64_t revision;
	uint64_t epoch;			    /* of the client */
	const struct eb_omission *omission; /* borrowed; leaves out nothing unless it is replaced */
};

int eb_dump_start(const struct eb_ctx *ctx, struct eb_namespace *ns, struct eb_dump *dump,
		  struct eb_error *err);
void eb_dump_clear(struct eb_dump *dump);

/* Streams the records and chunks, checking each first. Only reads, so it needs no right to write
 * and no space in etcd.
 *
 *   EB_E_CORRUPT    the namespace is damaged
 *   EB_E_COMPACTED  the moment can no longer be read: start again
 */
int eb_dump_run(const struct eb_ctx *ctx, struct eb_namespace *ns, const struct eb_dump *dump,
		const struct eb_dump_sink *sink, struct eb_dump_totals *totals,
		struct eb_error *err);
