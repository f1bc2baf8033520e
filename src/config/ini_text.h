/* ini_text.h - what our files of `key = value` lines share, beyond what inih does. */
#pragma once
#include <stdbool.h>

/* inih's options are global. Call this before parsing. */
void eb_ini_prepare(void);

/* Whether there is nothing but spaces and a comment. */
bool eb_ini_is_blank(const char *text);

/* Takes off quotes and a trailing comment, in place. NULL if a quote is not closed. */
char *eb_ini_bare_value(char *text);
