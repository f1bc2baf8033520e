/* access.h - who sent a request, and whether they may make it. Each of these sets the request's
 * refusal, or leaves it alone and returns true. */
#pragma once
#include "server/exchange.h"

/* Checks the password, and fills in the peer, the user, the author and the grants. It may wait some
 * seconds: see throttle_policy.h. */
bool eb_authenticate(struct eb_exchange *request);

/* By the address alone. A change that another site's page asked of a browser is refused too. */
bool eb_authorize(struct eb_exchange *request);

/* By where the symbolic links in the path lead. Call it once the store is open. */
bool eb_authorize_links(struct eb_exchange *request);
