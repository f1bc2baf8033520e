/* address.h - the /NAMESPACE/PATH of a state or a directory, as it comes in a URL. */
#pragma once
#include "store/format/types.h"

/* No namespace's name starts like this. */
#define EB_PAGES "/_/"

struct eb_address {
	char namespace_name[EB_NAMESPACE_MAX + 1]; /* empty for the first page */
	char path[EB_PATH_MAX + 1];		   /* tidy */
	bool is_directory;
	bool is_page;
};

/* Undoes %XX, once. -EINVAL unless the result is a path that stays in its namespace. */
int eb_address_parse(const char *url_path, struct eb_address *address, struct eb_error *err);

/* The length of the "/lock" or ".lock" that follows a state's path in a lock's address, or 0. */
size_t eb_address_lock_suffix(const struct eb_address *address);

/* Undoes %XX in place. False if that makes a NUL. */
bool eb_url_decode(char *text);

/* Appends the text with %XX for all but letters, digits, "-._~" and slashes. */
void eb_url_encode(struct eb_buf *out, const char *text);
