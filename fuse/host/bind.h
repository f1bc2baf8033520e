/* bind.h - tell whether a process has one of our files bind-mounted, as a container may. */
#pragma once
#include <stdbool.h>
#include <sys/types.h>

/* `name` is the last part of the file's path. */
bool eb_is_bind_mounted(pid_t thread, dev_t device, const char *name);
