#include "etcd/hosts.h"

#include <netdb.h>
#include <stdatomic.h>
#include <string.h>

#include "base/memory.h"
#include "base/pool.h"
#include "base/system.h"

/* Between two lookups of one host, which is what an outage costs the name server. */
#define LOOKUP_PAUSE_MS 250

enum {
	FAMILIES = 2
};

/* Of one family. An empty string is a free place. */
struct addresses {
	char of[EB_MAX_ENDPOINTS][EB_ADDRESS_SIZE];
};

struct host {
	char *name;
	atomic_size_t holders;
	pthread_mutex_t lock; /* for what follows */
	pthread_cond_t answered;
	struct addresses families[FAMILIES];
	bool asking;
	int64_t next_lookup_ms;
};

/* Endpoint number `place` of a host's `places` has every such address from that one on. */
struct share {
	struct host *host; /* NULL for a socket or a numeric host */
	size_t place;
	size_t places;
	atomic_size_t failures;
	char *url; /* its name without an address */
};

struct eb_hosts {
	struct eb_endpoints *list;
	struct share shares[EB_MAX_ENDPOINTS];
	pthread_mutex_t lock; /* for the endpoints' names */
	char **old_names;     /* which others may still be reading */
	size_t old_name_count;
};

static void release(struct host *host)
{
	if (!host || atomic_fetch_sub(&host->holders, 1) > 1)
		return;
	pthread_cond_destroy(&host->answered);
	pthread_mutex_destroy(&host->lock);
	free(host->name);
	free(host);
}

static char *find(struct addresses *addresses, const char *text)
{
	for (size_t i = 0; i < EB_MAX_ENDPOINTS; i++)
		if (strcmp(addresses->of[i], text) == 0)
			return addresses->of[i];
	return NULL;
}

static void include(struct addresses *addresses, const char *text)
{
	char *place = find(addresses, text) ? NULL : find(addresses, "");

	if (place)
		memcpy(place, text, EB_ADDRESS_SIZE);
}

static int compare_addresses(const void *a, const void *b)
{
	return strverscmp(a, b);
}

/* Sorted, so that every process numbers them alike. */
static void update(struct addresses *known, const struct addrinfo *found, int family)
{
	struct addresses fresh = { 0 };

	for (; found; found = found->ai_next) {
		char text[EB_ADDRESS_SIZE] = "";

		if (found->ai_family == family &&
		    getnameinfo(found->ai_addr, found->ai_addrlen, text, sizeof(text), NULL, 0,
				NI_NUMERICHOST) == 0)
			include(&fresh, text);
	}
	qsort(fresh.of, EB_MAX_ENDPOINTS, EB_ADDRESS_SIZE, compare_addresses);
	for (size_t i = 0; i < EB_MAX_ENDPOINTS; i++)
		if (!find(&fresh, known->of[i]))
			known->of[i][0] = '\0';
	for (size_t i = 0; i < EB_MAX_ENDPOINTS; i++)
		include(known, fresh.of[i]);
}

/* The old addresses outlast a name server's outage. */
static void *look_up(void *argument)
{
	struct host *host = argument;
	struct addrinfo *found = NULL;
	int r = getaddrinfo(host->name, NULL, &(struct addrinfo){ .ai_socktype = SOCK_STREAM },
			    &found);

	pthread_mutex_lock(&host->lock);
	if (r == 0) {
		update(&host->families[0], found, AF_INET);
		update(&host->families[1], found, AF_INET6);
		freeaddrinfo(found);
	}
	host->asking = false;
	host->next_lookup_ms = eb_monotonic_ms() + LOOKUP_PAUSE_MS;
	pthread_cond_broadcast(&host->answered);
	pthread_mutex_unlock(&host->lock);
	release(host);
	return NULL;
}

/* H3 */
static void ask(struct host *host)
{
	EB_LOCK_SCOPE(&host->lock);

	if (host->asking || eb_monotonic_ms() < host->next_lookup_ms)
		return;
	host->asking = true;
	host->holders++;
	pthread_detach(eb_thread_start("etcd-lookup", look_up, host));
}

static struct host *host_new(const char *name)
{
	struct host *host = EB_NEW(struct host);

	host->name = eb_strdup(name);
	host->holders = 1;
	pthread_mutex_init(&host->lock, NULL);
	pthread_cond_init(&host->answered, NULL);
	ask(host);
	return host;
}

static bool is_taken(const struct host *host, size_t place)
{
	return host->families[0].of[place][0] || host->families[1].of[place][0];
}

/* H1 */
static size_t count_places(struct host *host, int64_t deadline_ms)
{
	size_t count = 1;
	EB_LOCK_SCOPE(&host->lock);

	while (host->asking && eb_cond_wait_until(&host->answered, &host->lock, deadline_ms))
		continue;
	while (count < EB_MAX_ENDPOINTS && is_taken(host, count))
		count++;
	return count;
}

/* H2. The families take turns too, since a member may be frozen or cut off in only one. */
static struct eb_route route_of(const struct share *share)
{
	struct host *host = share->host;
	struct eb_route route = { 0 };
	size_t own[EB_MAX_ENDPOINTS];
	size_t count = 0;
	size_t failures = share->failures;
	EB_LOCK_SCOPE(&host->lock);

	for (size_t place = share->place; place < EB_MAX_ENDPOINTS; place += share->places)
		if (is_taken(host, place))
			own[count++] = place;
	for (size_t i = 0; count > 0 && i < FAMILIES; i++) {
		const char *address =
			host->families[(i + failures / count) % FAMILIES].of[own[failures % count]];

		if (*address)
			memcpy(route.addresses[route.count++], address, EB_ADDRESS_SIZE);
	}
	return route;
}

struct eb_endpoint eb_hosts_choose(struct eb_hosts *hosts, size_t endpoint)
{
	const struct share *share = &hosts->shares[endpoint];
	struct eb_endpoint *listed = &hosts->list->items[endpoint];
	EB_LOCK_SCOPE(&hosts->lock);
	struct eb_endpoint chosen = *listed;

	if (share->host)
		chosen.route = route_of(share);
	if (share->places == 1 || chosen.route.count == 0)
		return chosen;

	/* By the same family each time. */
	const char *address =
		chosen.route
			.addresses[strchr(chosen.route.addresses[0], ':') ? chosen.route.count - 1
									  : 0];
	EB_AUTO_FREE char *name = eb_format("%s [%s]", share->url, address);

	if (strcmp(name, chosen.name) != 0) {
		EB_PUSH(hosts->old_names, hosts->old_name_count, chosen.name);
		listed->name = chosen.name = EB_TAKE(name);
	}
	return chosen;
}

static void add_endpoint(struct eb_hosts *hosts, const struct eb_endpoint *given, struct host *host,
			 size_t place, size_t places)
{
	struct eb_endpoints *list = hosts->list;
	struct eb_endpoint endpoint = *given;
	size_t index = list->count;

	endpoint.name = eb_strdup(given->name);
	endpoint.host = eb_strdup(given->host);
	endpoint.path = eb_strdup(given->path);
	EB_PUSH(list->items, list->count, endpoint);
	hosts->shares[index] = (struct share){
		.host = host, .place = place, .places = places, .url = eb_strdup(given->name)
	};
	if (host)
		host->holders++;

	struct eb_route route = eb_hosts_choose(hosts, index).route;

	list->items[index].route = route;
}

struct eb_hosts *eb_hosts_resolve(struct eb_endpoints *list, int64_t wait_ms)
{
	EB_CLEANUP(eb_endpoints_clear) struct eb_endpoints given = *list;
	struct eb_hosts *hosts = EB_NEW(struct eb_hosts);
	struct host *named[EB_MAX_ENDPOINTS] = { 0 };
	int64_t deadline_ms = eb_monotonic_ms() + wait_ms;

	*list = (struct eb_endpoints){ 0 };
	hosts->list = list;
	pthread_mutex_init(&hosts->lock, NULL);
	for (size_t i = 0; i < given.count; i++)
		if (!given.items[i].path && given.items[i].route.count == 0)
			named[i] = host_new(given.items[i].host);
	for (size_t i = 0; i < given.count; i++) {
		size_t room = EB_MAX_ENDPOINTS - list->count - (given.count - i - 1);
		size_t places = named[i] ? count_places(named[i], deadline_ms) : 1;

		places = EB_MIN(places, room);
		for (size_t place = 0; place < places; place++)
			add_endpoint(hosts, &given.items[i], named[i], place, places);
		release(named[i]);
	}
	return hosts;
}

void eb_hosts_note_failure(struct eb_hosts *hosts, size_t endpoint)
{
	struct share *share = &hosts->shares[endpoint];

	share->failures++;
	if (share->host)
		ask(share->host);
}

void eb_hosts_free(struct eb_hosts *hosts)
{
	if (!hosts)
		return;
	for (size_t i = 0; i < hosts->list->count; i++) {
		release(hosts->shares[i].host);
		free(hosts->shares[i].url);
	}
	eb_free_strings(hosts->old_names, hosts->old_name_count);
	pthread_mutex_destroy(&hosts->lock);
	free(hosts);
}
