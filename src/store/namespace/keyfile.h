/* keyfile.h - the file that holds the key to encrypted namespaces. */
#pragma once
#include "chunk/crypto.h"

/* Writes a new key with mode 0600. -EEXIST rather than overwrite one. `out` may be NULL. */
int eb_keyfile_create(const char *path, struct eb_master_key **out, struct eb_error *err);

/* -ENOKEY if the file is missing, is no key, or is open to others. One of our own groups may read
 * it. */
int eb_keyfile_load(const char *path, struct eb_master_key **out, struct eb_error *err);
