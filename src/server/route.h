/* route.h - which view answers a request that is not a save, lock, unlock or removal. */
#pragma once
#include "server/exchange.h"

/* The view of a URL that needs no password, or NULL. */
eb_view *eb_public_view(const char *url);

/* Whether the request is a GET, a rollback or an undo. eb_route() answers those. */
bool eb_is_routed(const struct eb_exchange *request);
eb_view eb_route;
