/* remedies.h - the core's remedies, in the words of the command line. */
#pragma once

#include "base/remedy.h"

extern const char *const eb_cli_remedies[EB_REMEDY_COUNT];
