#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* The cause says most, so when both do not fit it is the context that is cut short. */
EB_PRINTF(4, 0)
static void describe(struct eb_error *err, int code, const char *cause, const char *format,
		     va_list arguments)
{
	enum {
		SHORTEST_CONTEXT = 128
	};
	char text[sizeof(err->message)]; /* the arguments may point into the old message */
	size_t needed = *cause ? strlen(cause) + 2 : 0;
	size_t room =
		needed + SHORTEST_CONTEXT < sizeof(text) ? sizeof(text) - needed : SHORTEST_CONTEXT;

	if (vsnprintf(text, room, format, arguments) >= (int)room)
		memcpy(text + room - sizeof("..."), "...", sizeof("..."));

	size_t used = strlen(text);

	if (*cause)
		(void)snprintf(text + used, sizeof(text) - used, ": %.*s",
			       (int)(sizeof(text) - used - 3), cause);
	memcpy(err->message, text, strlen(text) + 1);
	err->code = code;
}

int eb_error_set(struct eb_error *err, int code, const char *format, ...)
{
	va_list arguments;

	if (!err)
		return code;
	va_start(arguments, format);
	describe(err, code, "", format, arguments);
	va_end(arguments);
	return code;
}

int eb_error_wrap(struct eb_error *err, int code, const char *format, ...)
{
	va_list arguments;

	if (!err)
		return code;
	va_start(arguments, format);
	describe(err, code, err->message[0] ? err->message : strerror(-code), format, arguments);
	va_end(arguments);
	return code;
}

int eb_error_errno(struct eb_error *err, const char *format, ...)
{
	int code = errno > 0 ? -errno : -EIO;
	va_list arguments;

	if (!err)
		return code;
	va_start(arguments, format);
	describe(err, code, strerror(-code), format, arguments);
	va_end(arguments);
	return code;
}
