/* views.h - the server's own state, and the bytes of files. */
#pragma once
#include "server/exchange.h"

eb_view eb_view_health;
eb_view eb_view_metrics;
eb_view eb_view_state;	    /* the current generation; the namespace may be missing */
eb_view eb_view_generation; /* ?generation and ?at */
