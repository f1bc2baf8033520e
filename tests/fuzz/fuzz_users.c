#include "terraform/users.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	EB_AUTO(eb_users_free) struct eb_users *users = NULL;

	if (eb_users_parse(eb_span_of(data, size), &users, NULL) == 0 &&
	    eb_users_check(users, "ann", "", "default") != EB_STRANGER)
		abort();
	return 0;
}
