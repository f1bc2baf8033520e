/* guard.h - the bare mount point, which programs see while nothing is mounted on it.
 *
 * Terraform takes a missing file for an empty state, and makes the directories above it. A guard is
 * a symbolic link to itself, so that every path through it fails with ELOOP, for root too.
 */
#pragma once
#include "base/error.h"

/* A descriptor that still leads to the bare directory once it is mounted on, or a negative code. */
int eb_bare_open(const char *mount_point, struct eb_error *err);

/* -ENOTEMPTY if it has anything but directories, empty files and guards, at any depth. */
int eb_bare_require_empty(const char *mount_point, struct eb_error *err);

/* Makes a relative path unusable in the bare directory, durably. Safe from any thread. */
int eb_guard_place(int bare, const char *path, struct eb_error *err);
