#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char *const *remedies;

void eb_remedies_use(const char *const texts[EB_REMEDY_COUNT])
{
	remedies = texts;
}

bool eb_lost_race(int code)
{
	return code == EB_E_CONFLICT || code == EB_E_CONTENDED || code == EB_E_COLLECTED;
}

bool eb_unanswered(int code)
{
	return code == -ETIMEDOUT || code == -EINTR || code == EB_E_OUTCOME_UNKNOWN;
}

static const char *text_of(int code)
{
	return code > EB_E_PRIVATE ? strerror(-code) : "failed";
}

/* The cause says most, so when both do not fit it is the context that is cut short. */
EB_PRINTF(4, 0)
static void describe(struct eb_error *err, int code, const char *cause, const char *format,
		     va_list arguments)
{
	enum {
		SHORTEST_CONTEXT = 128
	};
	char text[sizeof(err->cause)]; /* the arguments may point into the old message */
	size_t needed = *cause ? strlen(cause) + 2 : 0;
	size_t room =
		needed + SHORTEST_CONTEXT < sizeof(text) ? sizeof(text) - needed : SHORTEST_CONTEXT;

	if (vsnprintf(text, room, format, arguments) >= (int)room)
		memcpy(text + room - sizeof("..."), "...", sizeof("..."));

	size_t used = strlen(text);

	if (*cause)
		(void)snprintf(text + used, sizeof(text) - used, ": %.*s",
			       (int)(sizeof(text) - used - 3), cause);
	memcpy(err->cause, text, strlen(text) + 1);
	err->code = code;
}

int eb_error_advise(struct eb_error *err, int code, enum eb_remedy remedy, const char *format, ...)
{
	va_list arguments;

	if (!err)
		return code;
	va_start(arguments, format);
	describe(err, code, "", format, arguments);
	va_end(arguments);
	err->remedy = remedy;
	return code;
}

int eb_error_copy(struct eb_error *err, int code, const struct eb_error *from)
{
	if (err) {
		*err = *from;
		err->code = code;
	}
	return code;
}

int eb_error_wrap(struct eb_error *err, int code, const char *format, ...)
{
	va_list arguments;

	if (!err)
		return code;
	va_start(arguments, format);
	describe(err, code, err->cause[0] ? err->cause : text_of(code), format, arguments);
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
	err->remedy = EB_REMEDY_NONE;
	return code;
}

struct eb_error_message eb_error_message(const struct eb_error *err)
{
	const char *remedy = remedies ? remedies[err->remedy] : NULL;
	struct eb_error_message message;

	(void)snprintf(message.text, sizeof(message.text), "%s%s%.250s",
		       err->cause[0] || !err->code ? err->cause : text_of(err->code),
		       remedy ? "; " : "", remedy ? remedy : "");
	return message;
}
