/* error.h - failures: a negative code for programs, and a cause and a remedy for people.
 *
 * A function that can fail returns 0 (or a count) or a negative code, and fills in the caller's
 * eb_error, which may be NULL. The code is an errno value where POSIX means the same thing:
 *
 *   -EINVAL, -ENAMETOOLONG  the caller's input is wrong
 *   -ENOENT, -EEXIST        the file, generation or namespace is missing, or is there already
 *   -ENOLCK                 a lock that the caller relied on is gone
 *   -ENOSPC                 etcd, the namespace or the local disk is full
 *   -ENOKEY, -EKEYREJECTED  the encryption key is missing, or is the wrong one
 *   -EACCES                 etcd refused our certificate, password or role
 *   -ETIMEDOUT, -EINTR      etcd did not answer in time, or the caller cancelled; nothing changed
 */
#pragma once
#include <stdbool.h>

#include "base/remedy.h"

#define EB_PRINTF(format_index, first_index)                                                       \
	__attribute__((format(printf, format_index, first_index)))

/* Below every errno value. Each front end maps them in one table. */
enum {
	EB_E_CONFLICT = -4200, /* a condition of the change does not hold */
	EB_E_CONTENDED,	       /* others kept getting in first, until the timeout */
	EB_E_COLLECTED,	       /* the generation being read was replaced and collected */
	EB_E_NAMESPACE_GONE,   /* it was removed while open; no retry can work */
	EB_E_CLAIMED,	       /* another writer is creating that name */
	EB_E_NOT_REGULAR,      /* a pipe, link or device has that name */
	EB_E_NOT_WHOLE,	       /* empty or cut-off bytes were to replace a state */
	EB_E_LOCKED,	       /* by someone else */
	EB_E_HELD,	       /* another file needs it */
	EB_E_HOLD_CYCLE,       /* the hold would make files need each other */
	EB_E_CHUNKS_LOST,      /* collected during the save: write it all again */
	EB_E_OUTCOME_UNKNOWN,  /* the change may have landed, or may yet */
	EB_E_CORRUPT,	       /* stored bytes are damaged */
	EB_E_TOO_NEW,	       /* stored by a newer release */
	EB_E_COMPACTED,	       /* the revision being read can be read no longer */
	EB_E_LEASE_LOST,
	EB_E_REPLAN,  /* from a planner to eb_mutate(), which runs it again */
	EB_E_PRIVATE, /* for a module to pass through a callback to itself, and no further */
};

/* Someone else changed it first: reading again and repeating the work may succeed. */
bool eb_lost_race(int code);

/* etcd gave no answer, for want of time or because the caller cancelled. */
bool eb_unanswered(int code);

struct eb_error {
	int code;
	enum eb_remedy remedy; /* one that the front end words; any other ends the cause */
	char cause[1024];      /* may hold users' raw bytes: escape it when showing it */
};

/* Each returns the negative code, so that a failure is one statement. */
#define eb_error_set(err, code, ...) eb_error_advise(err, code, EB_REMEDY_NONE, __VA_ARGS__)
int eb_error_advise(struct eb_error *err, int code, enum eb_remedy remedy, const char *format, ...)
	EB_PRINTF(4, 5);
int eb_error_copy(struct eb_error *err, int code, const struct eb_error *from);

/* Puts "context: " before the cause that a lower layer left. */
int eb_error_wrap(struct eb_error *err, int code, const char *format, ...) EB_PRINTF(3, 4);

/* Reports the current errno as "context: reason". */
int eb_error_errno(struct eb_error *err, const char *format, ...) EB_PRINTF(2, 3);

/* "cause; remedy", by value: eb_error_message(&err).text lasts for one expression. */
struct eb_error_message {
	char text[1280];
};
struct eb_error_message eb_error_message(const struct eb_error *err);
