/* views.h - the answers to GET. */
#pragma once
#include "terraform/exchange.h"

eb_view eb_view_health;
eb_view eb_view_metrics;
eb_view eb_view_state;
