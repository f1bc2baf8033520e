#include "etcd/diagnose.h"

#include <errno.h>
#include <netdb.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/system.h"

#define TICK_MS 50
#define ALERT_WAIT_MS 500

EB_DEFINE_AUTO(SSL_CTX, SSL_CTX_free)
EB_DEFINE_AUTO(SSL, SSL_free)
EB_DEFINE_AUTO(struct addrinfo, freeaddrinfo)

static bool wait_for(const struct eb_ctx *ctx, int fd, short events, int64_t deadline_ms)
{
	while (eb_monotonic_ms() < deadline_ms && !eb_ctx_cancelled(ctx))
		if (poll(&(struct pollfd){ .fd = fd, .events = events }, 1, TICK_MS) > 0)
			return true;
	return false;
}

/* These two return a socket, or -errno. */
static int connect_to(const struct eb_ctx *ctx, const struct sockaddr *address, socklen_t size,
		      int64_t deadline_ms)
{
	EB_AUTO_CLOSE int fd =
		socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int failure = 0;

	if (fd < 0 || (connect(fd, address, size) < 0 && errno != EINPROGRESS))
		return -errno;
	if (!wait_for(ctx, fd, POLLOUT, deadline_ms))
		return -ETIMEDOUT;
	getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){ sizeof(failure) });
	if (failure)
		return -failure;

	int connected = fd;

	fd = -1;
	return connected;
}

static int dial(const struct eb_ctx *ctx, const struct eb_endpoint *endpoint, int64_t deadline_ms)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST };
	EB_AUTO_FREE char *port = eb_format("%u", endpoint->port);
	int fd = -EHOSTUNREACH;

	if (endpoint->path) {
		struct sockaddr_un address = { .sun_family = AF_UNIX };

		(void)snprintf(address.sun_path, sizeof(address.sun_path), "%s", endpoint->path);
		return connect_to(ctx, (struct sockaddr *)&address, sizeof(address), deadline_ms);
	}
	for (size_t i = 0; i < endpoint->route.count && fd < 0; i++) {
		EB_AUTO(freeaddrinfo) struct addrinfo *found = NULL;

		if (getaddrinfo(endpoint->route.addresses[i], port, &hints, &found) == 0)
			fd = connect_to(ctx, found->ai_addr, found->ai_addrlen, deadline_ms);
	}
	return fd;
}

static bool speaks_plain_text(const struct eb_ctx *ctx, const struct eb_endpoint *endpoint,
			      int64_t deadline_ms)
{
	/* HTTP/2's greeting and an empty SETTINGS frame, which a server answers with its own. */
	static const char greeting[] = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0";
	EB_AUTO_CLOSE int fd = dial(ctx, endpoint, deadline_ms);
	char answer[5];

	if (fd < 0 || send(fd, greeting, sizeof(greeting) - 1, MSG_NOSIGNAL) < 0 ||
	    !wait_for(ctx, fd, POLLIN, deadline_ms) ||
	    recv(fd, answer, sizeof(answer), 0) != sizeof(answer))
		return false;
	return memcmp(answer, "HTTP/", 5) == 0 || (answer[0] == 0 && answer[3] == 4);
}

static int read_a_byte(SSL *ssl)
{
	char byte;

	return SSL_read(ssl, &byte, 1);
}

/* Runs one step of OpenSSL's over the socket. We carry the bytes, as it would raise SIGPIPE. */
static bool drive(const struct eb_ctx *ctx, SSL *ssl, int (*step)(SSL *ssl), int fd,
		  int64_t deadline_ms)
{
	char bytes[4096];

	for (;;) {
		int result = step(ssl);
		bool wants_more = SSL_get_error(ssl, result) == SSL_ERROR_WANT_READ;

		for (int size; (size = BIO_read(SSL_get_wbio(ssl), bytes, sizeof(bytes))) > 0;)
			if (wait_for(ctx, fd, POLLOUT, deadline_ms))
				(void)send(fd, bytes, (size_t)size, MSG_NOSIGNAL);
		if (!wants_more || !wait_for(ctx, fd, POLLIN, deadline_ms))
			return result > 0;

		ssize_t size = recv(fd, bytes, sizeof(bytes), 0);

		if (size <= 0)
			return false;
		BIO_write(SSL_get_rbio(ssl), bytes, (int)size);
	}
}

struct handshake {
	bool speaks_tls;
	long trust; /* an X509_V_ code for the server's certificate */
	int alert;  /* the server's, or -1 */
	char names[128];
	struct eb_validity dates; /* of the server's certificate; zeros if it showed none */
};

static void list_names(const X509 *certificate, char *out, size_t size)
{
	GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
	BIO *text = BIO_new(BIO_s_mem());

	for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
		BIO_puts(text, i > 0 ? ", " : "");
		GENERAL_NAME_print(text, sk_GENERAL_NAME_value(names, i));
	}
	if (BIO_read(text, out, (int)size - 1) <= 0)
		(void)snprintf(out, size, "no host");
	BIO_free(text);
	GENERAL_NAMES_free(names);
}

static struct handshake shake_hands(const struct eb_ctx *ctx, int fd, const char *host,
				    const struct eb_tls *tls, int64_t deadline_ms)
{
	EB_AUTO(SSL_CTX_free) SSL_CTX *context = eb_must(SSL_CTX_new(TLS_client_method()));
	struct handshake seen = { .alert = -1 };
	int64_t started_ms = eb_monotonic_ms();

	eb_tls_configure(tls, context);

	EB_AUTO(SSL_free) SSL *ssl = eb_must(SSL_new(context));

	SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
	SSL_set_alpn_protos(ssl, (const unsigned char *)"\2h2", 3);
	if (!X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host)) {
		SSL_set1_host(ssl, host);
		SSL_set_tlsext_host_name(ssl, host);
	}
	/* Our certificate is shown only to a server that we trust. */
	SSL_set_verify(ssl, SSL_VERIFY_PEER, NULL);
	ERR_clear_error();

	/* In TLS 1.3 the server's opinion of us comes after the handshake. */
	if (drive(ctx, ssl, SSL_connect, fd, deadline_ms)) {
		int64_t alert_due_ms = 2 * eb_monotonic_ms() - started_ms + ALERT_WAIT_MS;

		seen.speaks_tls = true;
		drive(ctx, ssl, read_a_byte, fd, EB_MIN(alert_due_ms, deadline_ms));
	}
	for (unsigned long error; (error = ERR_get_error());)
		if (ERR_GET_LIB(error) == ERR_LIB_SSL &&
		    ERR_GET_REASON(error) > SSL_AD_REASON_OFFSET)
			seen.alert = ERR_GET_REASON(error) - SSL_AD_REASON_OFFSET;
	seen.trust = SSL_get_verify_result(ssl);
	seen.speaks_tls |= seen.trust != X509_V_OK || seen.alert >= 0;
	if (sk_X509_num(SSL_get_peer_cert_chain(ssl)) > 0) {
		const X509 *shown = sk_X509_value(SSL_get_peer_cert_chain(ssl), 0);

		list_names(shown, seen.names, sizeof(seen.names));
		seen.dates = eb_certificate_validity(shown);
	}
	return seen;
}

#define MISMATCH(remedy, ...) eb_status_make(EB_CAUSE_MISMATCH, -EACCES, remedy, __VA_ARGS__)

static struct eb_attempt_status explain_distrust(const struct handshake *seen, const char *host)
{
	switch (seen->trust) {
	case X509_V_ERR_HOSTNAME_MISMATCH:
	case X509_V_ERR_IP_ADDRESS_MISMATCH:
		return MISMATCH(REMEDY_NAME, "its certificate is not for %s but for %s", host,
				*seen->names ? seen->names : "another name");
	case X509_V_ERR_CERT_HAS_EXPIRED:
		return MISMATCH("renew it, or check this host's clock",
				"its certificate, or its CA's, has expired");
	case X509_V_ERR_CERT_NOT_YET_VALID:
		return MISMATCH("check this host's clock", "its certificate is not valid yet");
	default:
		return MISMATCH(REMEDY_CA, "its certificate is not trusted (%s)",
				X509_verify_cert_error_string(seen->trust));
	}
}

static struct eb_attempt_status explain_alert(int alert, const struct eb_tls *tls)
{
	struct eb_error dates = { 0 };

	if (alert == SSL_AD_PROTOCOL_VERSION || alert == SSL_AD_HANDSHAKE_FAILURE ||
	    alert == SSL_AD_INSUFFICIENT_SECURITY || alert == SSL_AD_NO_APPLICATION_PROTOCOL)
		return MISMATCH("check etcd's TLS versions and cipher suites, and --cert",
				"it refused the TLS handshake (%s)",
				SSL_alert_desc_string_long(alert));
	if (tls->chain.size == 0)
		return MISMATCH("give --cert and --key", "it requires a client certificate");
	if (eb_tls_check_dates(tls, &dates) < 0)
		return MISMATCH("renew --cert, or check the clocks", "%s",
				eb_error_message(&dates).text);
	return MISMATCH(
		"give a --cert for client use, signed by the CA in etcd's --trusted-ca-file",
		"it refused the client certificate");
}

void eb_diagnose(const struct eb_ctx *ctx, const struct eb_endpoint *endpoint,
		 const struct eb_tls *tls, int64_t deadline_ms, struct eb_attempt_status *status)
{
	EB_AUTO_CLOSE int fd = dial(ctx, endpoint, deadline_ms);

	if (fd == -EACCES && endpoint->path)
		*status =
			MISMATCH("run as the socket's owner", "this user may not open the socket");
	if (fd < 0)
		return;

	struct handshake seen = shake_hands(
		ctx, fd, endpoint->host, endpoint->tls ? tls : &(struct eb_tls){ 0 }, deadline_ms);

	if (!endpoint->tls) {
		if (seen.speaks_tls && !speaks_plain_text(ctx, endpoint, deadline_ms))
			*status = MISMATCH("write https:// in --endpoints, and give --cacert",
					   "it expects TLS, not plain text");
	} else if (seen.trust != X509_V_OK) {
		*status = explain_distrust(&seen, endpoint->host);
	} else if (seen.alert >= 0 && seen.alert != SSL_AD_INTERNAL_ERROR) {
		/* An internal error is etcd reading its own files while they are being replaced. */
		*status = explain_alert(seen.alert, tls);
	} else if (!seen.speaks_tls && speaks_plain_text(ctx, endpoint, deadline_ms)) {
		*status = MISMATCH("write http:// in --endpoints, or name etcd's TLS port",
				   "it speaks plain text, not TLS");
	}
}

bool eb_server_validity(const struct eb_ctx *ctx, const struct eb_endpoint *endpoint,
			const struct eb_tls *tls, int64_t deadline_ms, struct eb_validity *dates)
{
	EB_AUTO_CLOSE int fd = dial(ctx, endpoint, deadline_ms);

	*dates = fd < 0 ? (struct eb_validity){ 0 }
			: shake_hands(ctx, fd, endpoint->host, tls, deadline_ms).dates;
	return dates->until != 0;
}
