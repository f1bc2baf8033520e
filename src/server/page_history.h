/* page_history.h - the pages of one file: its runs, and what one of them changed. */
#pragma once
#include "server/exchange.h"

eb_view eb_page_runs;
eb_view eb_page_diff;
