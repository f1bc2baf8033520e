/* resources.h - compare the resources of two plain states. */
#pragma once
#include "base/buf.h"

/* Parsing takes some ten times a state's size in memory. */
#define EB_COMPARED_STATE_MAX (16 * EB_MIB)

/* Whether `next` has each managed instance of `current`, at the same address and with the same
 * id. False if either is no state. */
bool eb_resources_kept(struct eb_span current, struct eb_span next);
