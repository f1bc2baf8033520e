#include "server/access.h"

#include <errno.h>
#include <openssl/hmac.h>
#include <string.h>

#include "base/system.h"
#include "store/tree/lookup.h"
#include "store/tree/path.h"

#define IPV6_NETWORK_BYTES 8 /* one host may have a whole /64 */

static uint64_t keyed_hash(const struct eb_service *service, struct eb_span bytes)
{
	uint8_t digest[EVP_MAX_MD_SIZE];
	uint64_t hash = 0;

	eb_must(HMAC(EVP_sha256(), service->login_key, sizeof(service->login_key), bytes.data,
		     bytes.size, digest, NULL));
	memcpy(&hash, digest, sizeof(hash));
	return hash;
}

/* Returns what tells the peer from others. */
static struct eb_span name_peer(struct eb_exchange *request)
{
	const struct sockaddr *peer =
		MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
			->client_addr;
	bool is_ipv6 = peer->sa_family == AF_INET6;
	const struct in6_addr *ipv6 =
		is_ipv6 ? &((const struct sockaddr_in6 *)peer)->sin6_addr : NULL;

	(void)getnameinfo(peer, is_ipv6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in),
			  request->peer, sizeof(request->peer), NULL, 0, NI_NUMERICHOST);
	return ipv6 && !IN6_IS_ADDR_V4MAPPED(ipv6) ? eb_span_of(ipv6, IPV6_NETWORK_BYTES)
						   : eb_span_text(request->peer);
}

/* False if so many are waiting that they would use up the connections. */
static bool await_judgement(struct eb_service *service, struct eb_login login)
{
	pthread_mutex_lock(&service->logins);
	int64_t wait_ms = eb_throttle_wait_ms(&service->throttle, login, service->waiting_logins,
					      eb_monotonic_ms());
	bool has_room = 4 * service->waiting_logins < 3 * (size_t)service->config.max_connections;

	service->waiting_logins += wait_ms > 0 && has_room;
	pthread_mutex_unlock(&service->logins);
	if (wait_ms == 0 || !has_room)
		return wait_ms == 0;
	(void)eb_ctx_sleep(&service->ctx, wait_ms, NULL);

	EB_LOCK_SCOPE(&service->logins);
	service->waiting_logins--;
	return true;
}

static void judge(struct eb_exchange *request, struct eb_span peer, const char *user,
		  const char *password)
{
	struct eb_service *service = request->service;
	struct eb_login login = { keyed_hash(service, peer),
				  keyed_hash(service, eb_span_text(user)) };

	if (!await_judgement(service, login)) {
		eb_exchange_refuse(request, MHD_HTTP_TOO_MANY_REQUESTS,
				   "too many wrong passwords are being tried; try again shortly");
		return;
	}

	bool right = eb_users_check(service->users, user, password, &request->grants);

	/* A refused user name stays out of the log: it may be a misplaced password. */
	request->user = right ? eb_strdup(user) : NULL;

	EB_LOCK_SCOPE(&service->logins);
	if (right)
		eb_throttle_succeeded(&service->throttle, login);
	else
		eb_throttle_failed(&service->throttle, login, eb_monotonic_ms());
}

bool eb_authenticate(struct eb_exchange *request)
{
	struct eb_span peer = name_peer(request);
	char *password = NULL;
	char *user = MHD_basic_auth_get_username_password(request->connection, &password);

	if (user && password) {
		judge(request, peer, user, password);
		explicit_bzero(password, strlen(password));
	}
	MHD_free(user);
	MHD_free(password);
	if (request->user)
		request->author = eb_format("%s@%s", request->user, request->peer);
	else if (!request->refusal)
		eb_exchange_refuse(request, MHD_HTTP_UNAUTHORIZED,
				   "wrong or missing user name or password");
	return request->user != NULL;
}

/* A browser adds the password by itself, whoever wrote the page. Other clients send neither header.
 */
static bool comes_from_another_site(const struct eb_exchange *request)
{
	const char *site = eb_exchange_header(request, "Sec-Fetch-Site");
	const char *origin = eb_exchange_header(request, "Origin");
	const char *host = eb_exchange_header(request, "Host");
	const char *origin_host = origin ? strstr(origin, "://") : NULL;

	if (site && strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0)
		return true;
	return origin &&
	       !(origin_host && host && strcasecmp(origin_host + strlen("://"), host) == 0);
}

static bool may_use(struct eb_exchange *request, const char *path)
{
	const struct eb_address *address = &request->address;
	enum eb_right right = eb_grants_right(&request->grants, address->namespace_name, path,
					      address->is_directory);

	if (right == EB_RIGHT_NONE)
		eb_exchange_refuse(
			request, MHD_HTTP_FORBIDDEN,
			"this user has no grant for that path; a directory's ends in a slash");
	else if (right != EB_RIGHT_WRITE && request->method != EB_METHOD_GET)
		eb_exchange_refuse(request, MHD_HTTP_FORBIDDEN,
				   "this user may only read that path; plan with -lock=false");
	return !request->refusal;
}

bool eb_authorize(struct eb_exchange *request)
{
	if (request->method != EB_METHOD_GET && comes_from_another_site(request)) {
		eb_exchange_refuse(request, MHD_HTTP_FORBIDDEN,
				   "a page of another site may change nothing");
		return false;
	}
	return !request->address.namespace_name[0] || may_use(request, request->address.path);
}

/* Returns 1 if any part of the path is one. */
static int has_link(const struct eb_state *state, struct eb_error *err)
{
	EB_AUTO_FREE char *copy = eb_strdup(state->path);
	uint64_t directory = EB_ROOT_DIRECTORY;

	for (char *rest = *copy ? copy : NULL; rest && directory;) {
		EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
		struct eb_name name;
		int r = eb_name_make(directory, strsep(&rest, "/"), &name, err);

		if (r == 0)
			r = eb_lookup(state->ctx, state->store->meta, &name, &entry, err);
		if (r < 0)
			return r == -ENOENT || r == EB_E_CORRUPT ? 0 : r;
		if (S_ISLNK(entry.mode))
			return 1;
		directory = entry.directory;
	}
	return 0;
}

bool eb_authorize_links(struct eb_exchange *request)
{
	const struct eb_state *state = &request->state;
	EB_AUTO_FREE char *target = NULL;
	struct eb_name name;

	if (!state->store || !eb_grants_divide(&request->grants, request->address.namespace_name))
		return true;

	int r = has_link(state, &request->err);

	if (r <= 0)
		return !eb_exchange_failed(request, r);
	r = eb_state_resolve(state, false, &name, &request->err);
	if (r == 0)
		r = eb_path_of(state->ctx, state->store->meta, &name, &target, &request->err);
	if (r == 0 && request->address.is_directory &&
	    strlen(target) < sizeof(request->address.path))
		memcpy(request->address.path, target,
		       strlen(target) + 1); /* to filter its listing */
	if (r == 0)
		return may_use(request, target);
	if (eb_unanswered(r))
		return !eb_exchange_failed(request, r);
	eb_exchange_refuse(
		request, MHD_HTTP_FORBIDDEN,
		"a symbolic link in the path leads nowhere that this user has a grant for");
	return false;
}
