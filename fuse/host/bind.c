#include "fuse/host/bind.h"

#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/buf.h"
#include "base/memory.h"
#include "base/text.h"

bool eb_is_bind_mounted(pid_t thread, dev_t device, const char *name)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf end = { 0 };
	EB_AUTO_FREE char *path = eb_format("/proc/%d/mountinfo", (int)thread);
	EB_AUTO_FREE char *number = eb_format(" %u:%u ", major(device), minor(device));
	EB_AUTO_FREE char *line = NULL;
	FILE *mounts = fopen(path, "re");
	bool found = false;
	size_t room = 0;

	if (!mounts)
		return false;
	/* The mount's root follows the device, with these characters in octal. */
	eb_buf_printf(&end, "/");
	for (const char *at = name; *at; at++)
		eb_buf_printf(&end, strchr(" \t\n\\", *at) ? "\\%03o" : "%c", *at);
	while (!found && getline(&line, &room, mounts) > 0) {
		const char *root = strstr(line, number);
		size_t size = root ? strcspn(root += strlen(number), " ") : 0;

		found = root && size >= end.size &&
			memcmp(root + size - end.size, end.data, end.size) == 0;
	}
	(void)fclose(mounts);
	return found;
}
