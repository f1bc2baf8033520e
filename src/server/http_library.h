/* http_library.h - libmicrohttpd, loaded at its first use.
 *
 * It and GnuTLS would add a dozen libraries to the start of every command. So the program has
 * functions of the library's names, which pass each call on. One that is missing here fails the
 * link.
 */
#pragma once
#include "base/error.h"

/* To learn of a missing library early. Without this, starting a daemon logs that and fails. */
int eb_http_library_load(struct eb_error *err);
