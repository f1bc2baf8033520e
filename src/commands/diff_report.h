/* diff_report.h - a diff, as the terminal shows it. */
#pragma once
#include "history/diff.h"

void eb_print_diff(const json_t *diff);
