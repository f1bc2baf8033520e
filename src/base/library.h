/* library.h - shared libraries that few commands need, so that the others start without them. */
#pragma once
#include <stddef.h>

#include "base/error.h"

struct eb_symbol {
	const char *name;
	void *pointer; /* the variable that gets its address */
};

/* Loads it for good. -ELIBACC names the Debian package to install. */
int eb_library_load(const char *file, const char *package, const struct eb_symbol *symbols,
		    size_t count, struct eb_error *err);
