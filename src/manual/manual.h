/* manual.h - the table of commands in the forms that get installed, on standard output. */
#pragma once
#include <ctype.h>
#include <stdbool.h>
#include <string.h>

void eb_manual_print_man(void);
void eb_manual_print_bash(void);
void eb_manual_print_zsh(void);

/* A placeholder such as "zstd|gzip" lists the very words that may stand there. */
static inline bool eb_is_choice(const char *placeholder)
{
	return islower((unsigned char)placeholder[0]) && strchr(placeholder, '|');
}
