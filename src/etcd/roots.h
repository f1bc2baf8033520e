/* roots.h - the CAs that SSL_CERT_FILE and SSL_CERT_DIR name, which gRPC would ignore.
 *
 * As for etcdctl, the system's are trusted beside them unless both are set.
 */
#pragma once
#include "base/buf.h"

/* Appends PEM text, or nothing if neither is set. Relative paths start at the folder of the first
 * call, since a daemon leaves that. */
void eb_roots_from_environment(struct eb_buf *pem);
