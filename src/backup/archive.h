/* archive.h - a dump as one stream of bytes. docs/backup.md has the format.
 *
 * Each frame's checksum covers the one before, so no frame can be altered, dropped, moved or taken
 * from another archive unnoticed. A reader passes on nothing that it has not checked.
 */
#pragma once
#include "backup/dump.h"
#include "backup/lineage.h"
#include "backup/name.h"
#include "store/read/reader.h"

#define EB_ARCHIVE_VERSION 1

struct eb_archive_header {
	struct eb_backup_id id;
	struct eb_backup_position position;
	struct eb_lineage lineage;
	int64_t elapsed;    /* see elapsed.h */
	uint64_t retention; /* that it was saved with; 0: none */
	struct eb_buf settings;
	char *s3_config;	/* or NULL */
	struct eb_buf left_out; /* as eb_omission.paths */
};

void eb_archive_header_clear(struct eb_archive_header *header);

/* Fills `out`, and comes short only at the end. */
typedef ssize_t eb_archive_source(void *out, size_t size, void *context, struct eb_error *err);

/* Start with `sink` to write or `source` to read, and its context; all else zero. */
struct eb_archive {
	eb_sink *sink;
	eb_archive_source *source;
	void *context;

	uint64_t size;	       /* bytes so far */
	struct eb_buf frame;   /* the last checksum, then the frame in hand */
	struct eb_buf pending; /* not yet given to the sink */
};

void eb_archive_clear(struct eb_archive *archive);

/* In this order. */
int eb_archive_write_header(struct eb_archive *archive, const struct eb_archive_header *header,
			    struct eb_error *err);
struct eb_dump_sink eb_archive_sink(struct eb_archive *archive);
int eb_archive_write_end(struct eb_archive *archive, struct eb_error *err);

/* In this order. EB_E_CORRUPT for a damaged archive, EB_E_TOO_NEW for a newer one. Clear the
 * header either way. The body is whole only if its reading returns 0. */
int eb_archive_read_header(struct eb_archive *archive, struct eb_archive_header *header,
			   struct eb_error *err);
int eb_archive_read_body(struct eb_archive *archive, const struct eb_dump_sink *sink,
			 struct eb_error *err);
