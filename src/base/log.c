#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

static const struct {
	const char *name;
	int priority;
} levels[] = {
	[EB_LOG_ERROR] = { "error", LOG_ERR },
	[EB_LOG_WARNING] = { "warning", LOG_WARNING },
	[EB_LOG_INFO] = { "info", LOG_INFO },
	[EB_LOG_DEBUG] = { "debug", LOG_DEBUG },
};

static _Atomic enum eb_log_level threshold = EB_LOG_WARNING;
static _Atomic enum eb_log_target destination = EB_LOG_TO_STDERR;

static pthread_mutex_t diversion_mutex = PTHREAD_MUTEX_INITIALIZER;
static eb_log_handler *_Atomic diversion; /* changed under diversion_mutex */
static void *diversion_context;		  /* diversion_mutex */

void eb_log_divert(eb_log_handler *handler, void *context)
{
	EB_LOCK_SCOPE(&diversion_mutex);

	diversion = handler;
	diversion_context = context;
}

static bool divert(const char *message)
{
	EB_LOCK_SCOPE(&diversion_mutex);
	eb_log_handler *handler = diversion;

	if (handler)
		handler(message, diversion_context);
	return handler != NULL;
}

void eb_log_setup(enum eb_log_level level, enum eb_log_target target)
{
	if (target == EB_LOG_TO_JOURNAL)
		openlog("etcdblob", LOG_PID, LOG_DAEMON);
	threshold = level;
	destination = target;
}

int eb_log_parse_level(const char *text, enum eb_log_level *level, struct eb_error *err)
{
	EB_AUTO_FREE char *copy = eb_strdup(text);
	const char *word = eb_trim(copy);

	if (strcasecmp(word, "warn") == 0)
		word = "warning";
	for (size_t i = 0; i < EB_COUNT(levels); i++) {
		if (strcasecmp(word, levels[i].name) == 0) {
			*level = (enum eb_log_level)i;
			return 0;
		}
	}
	return eb_error_set(err, -EINVAL,
			    "'%s' is not a log level; use error, warning, info or debug", text);
}

/* systemd names the stream it connected, so that a later redirection can be told from it. */
static bool stderr_is_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat status;

	if (!stream || fstat(STDERR_FILENO, &status) < 0)
		return false;

	EB_AUTO_FREE char *ours =
		eb_format("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);

	return strcmp(stream, ours) == 0;
}

static void emit(enum eb_log_level level, const char *message)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf line = { 0 };
	enum eb_log_target target = destination;

	if (target == EB_LOG_TO_JOURNAL) {
		syslog(levels[level].priority, "%s", message);
		return;
	}
	if (target == EB_LOG_TO_FILE)
		eb_buf_printf(&line, "%s ", eb_text_time(time(NULL) * EB_NS_PER_SECOND).text);
	else if (stderr_is_journal())
		eb_buf_printf(&line, "<%d>", levels[level].priority);
	eb_buf_printf(&line, "etcdblob: %s: %s\n", levels[level].name, message);
	(void)TEMP_FAILURE_RETRY(write(STDERR_FILENO, line.data, line.size));
}

void eb_log(enum eb_log_level level, const char *format, ...)
{
	int saved = errno;
	char raw[4096];
	va_list arguments;

	if (level > threshold)
		return;
	va_start(arguments, format);
	(void)vsnprintf(raw, sizeof(raw), format, arguments);
	va_end(arguments);

	EB_AUTO_FREE char *message = eb_escape(raw);

	if (!diversion || !divert(message))
		emit(level, message);
	errno = saved;
}
