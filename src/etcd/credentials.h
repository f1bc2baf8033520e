/* credentials.h - files that are replaced while a client runs.
 *
 * A client reads its password file before each login, and its certificate files before each new
 * connection. What is half written or refused does not displace what worked.
 */
#pragma once
#include "base/buf.h"

/* Makes every client in the process read those files before its next call, and log in or connect
 * anew with them. Safe in a signal handler: front ends call it on SIGHUP. */
void eb_credentials_reload(void);

/* How often that has been called. */
unsigned eb_credentials_reloads(void);

/* Gives the file's first line. The caller wipes it, with eb_secret_set(). */
int eb_password_read(const char *path, char **password, struct eb_error *err);

/* The same for text that has been read already. */
int eb_password_take(struct eb_buf *text, const char *source, char **password,
		     struct eb_error *err);
