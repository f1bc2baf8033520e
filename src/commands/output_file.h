/* output_file.h - where a command's data goes: standard output, a device or pipe, or a file.
 *
 * A regular file is replaced only once the new one is whole. It keeps its mode and, if we may, its
 * owner; a new one gets mode 0600. A symbolic link is followed.
 */
#pragma once
#include "base/file.h"
#include "cli/output.h"

/* All zeros may be discarded. */
struct eb_destination {
	int fd;
	bool close_fd;
	struct eb_new_file file;
	uint64_t written;
	struct eb_meter meter;
};

/* `path` is NULL or "-" for standard output. `size` is for the progress bar; 0: unknown. */
int eb_destination_open(struct eb_destination *destination, const char *path, uint64_t size,
			struct eb_error *err);

/* An eb_sink. */
int eb_destination_write(struct eb_span bytes, void *destination, struct eb_error *err);
int eb_destination_commit(struct eb_destination *destination, struct eb_error *err);

/* Call it in any case. Suits EB_CLEANUP. */
void eb_destination_discard(struct eb_destination *destination);
