#include "config/ini_text.h"

#include <ctype.h>
#include <ini.h>
#include <string.h>

#include "base/memory.h"

#define LONGEST_LINE 16384

bool eb_ini_is_blank(const char *text)
{
	text += strspn(text, " \t");
	return *text == '\0' || *text == '#' || *text == ';';
}

static void cut_comment(char *text)
{
	for (char *at = text; *at; at++) {
		if (isblank((unsigned char)*at) && eb_ini_is_blank(at)) {
			*at = '\0';
			return;
		}
	}
}

char *eb_ini_bare_value(char *text)
{
	static const char *const quotes[][2] = {
		{ "\"", "\"" }, { "'", "'" }, { "\u201c", "\u201d" }, { "\u2018", "\u2019" }
	};

	for (size_t i = 0; i < EB_COUNT(quotes); i++) {
		size_t width = strlen(quotes[i][0]);

		if (strncmp(text, quotes[i][0], width) != 0)
			continue;
		for (char *end = strstr(text + width, quotes[i][1]); end;
		     end = strstr(end + width, quotes[i][1])) {
			if (eb_ini_is_blank(end + width)) {
				*end = '\0';
				return text + width;
			}
		}
		return NULL;
	}
	cut_comment(text);
	return text;
}

static void configure_inih(void)
{
	ini_max_line = LONGEST_LINE + 3;
	ini_allow_inline_comments = false; /* it would find them inside quotes */
	ini_stop_on_first_error = true;
}

void eb_ini_prepare(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, configure_inih);
}
