#include "base/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

int eb_library_load(const char *file, const char *package, const struct eb_symbol *symbols,
		    size_t count, struct eb_error *err)
{
	void *library = dlopen(file, RTLD_LAZY | RTLD_LOCAL);

	if (!library)
		return eb_error_set(err, -ELIBACC, "%s; install it (Debian: %s)", dlerror(),
				    package);
	for (size_t i = 0; i < count; i++) {
		void *address = dlsym(library, symbols[i].name);

		if (!address)
			return eb_error_set(err, -ELIBACC, "%s lacks %s; install a newer one", file,
					    symbols[i].name);
		memcpy(symbols[i].pointer, &address, sizeof(address));
	}
	return 0;
}
