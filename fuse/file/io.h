/* io.h - read and change the bytes of an open file. */
#pragma once
#include "fuse/file/file.h"

/* Unless it fails, calls `deliver` once, with the task as its context and no lock held. */
int eb_content_read(struct eb_task *task, struct eb_handle *handle, size_t size, uint64_t offset,
		    eb_gatherer *deliver);

/* With `append`, the offset is the end of the file, which the kernel may not know. */
int eb_content_write(struct eb_task *task, struct eb_handle *handle, struct eb_span bytes,
		     uint64_t offset, bool append);
int eb_content_resize(struct eb_task *task, struct eb_handle *handle, uint64_t size);
int eb_content_allocate(struct eb_task *task, struct eb_handle *handle, int mode, uint64_t offset,
			uint64_t size);

/* Copies by sharing chunks, and returns how much. That works for a file copied in order from its
 * start; for anything else, -EOPNOTSUPP makes the kernel read and write. */
ssize_t eb_content_copy(struct eb_task *task, struct eb_handle *from, uint64_t from_offset,
			struct eb_handle *to, uint64_t to_offset, size_t size);

/* For an open that creates or truncates. Hold the node lock. */
int eb_content_begin_rewrite(struct eb_task *task, struct eb_handle *handle);
