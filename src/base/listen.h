/* listen.h - a socket for HOST:PORT. */
#pragma once
#include "base/error.h"

/* Returns a socket that is bound, does not block, and does not listen yet. `option` is where the
 * address came from, such as "--listen". */
int eb_bind(const char *address, const char *option, struct eb_error *err);
