#include "config/discovery.h"

#include <errno.h>
#include <netdb.h>
#include <resolv.h>
#include <string.h>

#include "base/memory.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

/* In a record's data, after its priority and its weight. */
enum {
	PORT_AT = 4,
	TARGET_AT = 6,
};

struct found {
	char **urls;
	size_t count;
};

static void found_clear(struct found *found)
{
	eb_free_strings(found->urls, found->count);
}

static void add_record(ns_msg *message, int index, const char *scheme, struct found *found)
{
	char target[NS_MAXDNAME];
	ns_rr record;

	if (ns_parserr(message, ns_s_an, index, &record) < 0 || ns_rr_type(record) != ns_t_srv ||
	    ns_rr_rdlen(record) <= TARGET_AT ||
	    dn_expand(ns_msg_base(*message), ns_msg_end(*message), ns_rr_rdata(record) + TARGET_AT,
		      target, sizeof(target)) < 0)
		return;
	/* A target of "." says that there is no service. */
	if (target[strspn(target, ".")] && !target[strspn(target, NAME_CHARACTERS)])
		EB_PUSH(found->urls, found->count,
			eb_format("%s://%s:%u", scheme, target,
				  ns_get16(ns_rr_rdata(record) + PORT_AT)));
}

static int look_up(const char *name, const char *scheme, struct found *found, struct eb_error *err)
{
	EB_AUTO_FREE uint8_t *answer = eb_alloc(NS_MAXMSG, 1);
	struct __res_state resolver = { 0 };
	ns_msg message;

	if (res_ninit(&resolver) < 0)
		return eb_error_set(err, -EIO, "cannot set up DNS; check /etc/resolv.conf");

	int size = res_nsearch(&resolver, name, ns_c_in, ns_t_srv, answer, NS_MAXMSG);
	int reason = resolver.res_h_errno;

	res_nclose(&resolver);
	if (size < 0 && (reason == HOST_NOT_FOUND || reason == NO_DATA))
		return 0;
	if (size < 0 || ns_initparse(answer, size, &message) < 0)
		return eb_error_set(err, -EHOSTUNREACH,
				    "DNS gave no answer for %s; try again, or give --endpoints",
				    name);
	for (int i = 0; i < ns_msg_count(message, ns_s_an); i++)
		add_record(&message, i, scheme, found);
	return 0;
}

static int compare_urls(const void *a, const void *b)
{
	return strverscmp(*(char *const *)a, *(char *const *)b);
}

int eb_discover_endpoints(const char *domain, const char *suffix, bool needs_tls,
			  struct eb_buf *endpoints, struct eb_error *err)
{
	EB_AUTO_FREE char *rest =
		eb_format("%s%s._tcp.%s", suffix ? "-" : "", suffix ? suffix : "", domain);
	EB_AUTO_FREE char *secure = eb_format("_etcd-client-ssl%s", rest);
	EB_AUTO_FREE char *plain = eb_format("_etcd-client%s", rest);
	EB_CLEANUP(found_clear) struct found found = { 0 };

	if (rest[strspn(rest, NAME_CHARACTERS)])
		return eb_error_set(err, -EINVAL, "give a domain, such as example.com");

	int r = look_up(secure, "https", &found, err);

	if (r == 0 && found.count == 0 && !needs_tls)
		r = look_up(plain, "http", &found, err);
	if (r < 0)
		return r;
	if (found.count == 0)
		return eb_error_set(
			err, -EINVAL,
			"there is no SRV record %s%s%s; check the domain, or give --endpoints",
			secure, needs_tls ? "" : " or ", needs_tls ? "" : plain);

	/* The same list each time, whatever order the name server gives. */
	qsort(found.urls, found.count, sizeof(*found.urls), compare_urls);
	for (size_t i = 0; i < found.count; i++)
		eb_buf_printf(endpoints, "%s%s", i ? "," : "", found.urls[i]);
	return 0;
}
