/* log.h - one line per event, to standard error or the journal. Safe from any thread.
 *
 * Control characters are escaped, so users' names may be logged as they are. Secrets may not.
 */
#pragma once
#include "base/error.h"

enum eb_log_level {
	EB_LOG_ERROR,
	EB_LOG_WARNING,
	EB_LOG_INFO,
	EB_LOG_DEBUG,
};

enum eb_log_target {
	EB_LOG_TO_STDERR,  /* "etcdblob: warning: ...", with priorities if stderr is the journal */
	EB_LOG_TO_FILE,	   /* standard error too, with the time on each line */
	EB_LOG_TO_JOURNAL, /* through syslog(3) */
};

/* Until this is called, warnings and errors go to standard error. */
void eb_log_setup(enum eb_log_level level, enum eb_log_target target);

/* Sends each escaped message to `handler` in place of the target; NULL ends that. Calls to it do
 * not overlap, and none is under way once this has returned. */
typedef void eb_log_handler(const char *message, void *context);
void eb_log_divert(eb_log_handler *handler, void *context);

int eb_log_parse_level(const char *text, enum eb_log_level *level, struct eb_error *err);
void eb_log(enum eb_log_level level, const char *format, ...) EB_PRINTF(2, 3);
