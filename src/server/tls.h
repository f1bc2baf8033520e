/* tls.h - the server's certificate and key. Each handshake reads the files again, and uses the last
 * pair that was sound. A process has one pair, since GnuTLS gives its callback no context. */
#pragma once
#include <gnutls/abstract.h>

#include "base/error.h"

/* Borrows the paths. */
int eb_server_tls_load(const char *cert_path, const char *key_path, struct eb_error *err);
void eb_server_tls_clear(void);

gnutls_certificate_retrieve_function3 eb_server_tls_retrieve;
