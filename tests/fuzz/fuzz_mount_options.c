/* The list of options after `mount -o`. */
#include <assert.h>
#include <errno.h>

#include "base/buf.h"
#include "base/memory.h"
#include "fuse/model/options.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int accept_values(const char *name, const char *value, void *context, struct eb_error *err)
{
	(void)context;
	(void)err;
	assert(name[0]);
	return value ? 0 : -ENOENT;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf list = { 0 };
	struct eb_mount_options options = { 0 };
	struct eb_error err = { 0 };

	eb_buf_append(&list, data, size);

	int r = eb_mount_options_parse(eb_buf_text(&list), &options, accept_values, NULL, &err);

	assert(r == 0 || (r == -EINVAL && err.cause[0]));
	return 0;
}
