/* backup_file.h - the one backup that --file names, as a backend. */
#pragma once
#include "backup/backend.h"

/* "-" is standard output or input. Borrows the path. Nothing can be removed from it. */
struct eb_backend *eb_backend_of_file(const char *path);
