/* error.h - failures: a negative errno value for programs and one line of text for people.
 *
 * A function that can fail returns 0 (or a count) or a negative errno value, and fills in the
 * caller's eb_error, which may be NULL. A message names the cause and, where there is one, the
 * remedy. These codes mean the same in every layer:
 *
 *   -EINVAL, -ENAMETOOLONG  the caller's input is wrong
 *   -ENOENT                 no such file, generation or namespace
 *   -ESTALE, -EEXIST        lost a race, or a condition did not hold; nothing changed
 *   -EAGAIN                 locked by someone else
 *   -ENOLCK                 a lock that the caller relied on is gone
 *   -EBUSY                  held for another file
 *   -ENOSPC                 etcd, the namespace or the local disk is full
 *   -EBADMSG                stored bytes are damaged
 *   -EPROTONOSUPPORT        stored by a newer release
 *   -ENOKEY, -EKEYREJECTED  the encryption key is missing, or is the wrong one
 *   -EACCES                 etcd refused our certificate, password or role
 *   -ETIMEDOUT              etcd did not answer in time; nothing changed
 *   -EINPROGRESS            outcome unknown: the change may have landed, or may yet
 *   -EINTR                  interrupted; nothing changed
 */
#pragma once

#define EB_PRINTF(format_index, first_index)                                                       \
	__attribute__((format(printf, format_index, first_index)))

struct eb_error {
	int code;
	char message[1024]; /* may hold users' raw bytes: escape it when showing it */
};

/* Each returns the negative code, so that a failure is one statement. */
int eb_error_set(struct eb_error *err, int code, const char *format, ...) EB_PRINTF(3, 4);

/* Puts "context: " before the message that a lower layer left. */
int eb_error_wrap(struct eb_error *err, int code, const char *format, ...) EB_PRINTF(3, 4);

/* Reports the current errno as "context: reason". */
int eb_error_errno(struct eb_error *err, const char *format, ...) EB_PRINTF(2, 3);
