/* exchange.h - one request on its way to an answer, and the ways to give that.
 *
 * R1  404 means that there is no state, and nothing else: Terraform would plan from scratch.
 * R2  What may pass is 503, which Terraform tries again.
 * R3  Terraform reads 409 and 423 from a lock request as "already locked", so they mean only that.
 */
#pragma once
#include <microhttpd.h>
#include <netdb.h>
#include <openssl/evp.h>
#include <semaphore.h>

#include "server/address.h"
#include "server/audit.h"
#include "server/metrics.h"
#include "server/query.h"
#include "server/server.h"
#include "server/stores.h"
#include "server/throttle_policy.h"
#include "server/upload.h"
#include "server/users.h"
#include "store/read/reader.h"

/* What the requests of one server share. */
struct eb_service {
	struct eb_server_config config;
	struct eb_etcd *etcd;
	struct eb_stores *stores;
	struct eb_users *users;
	struct eb_audit *audit;
	pthread_mutex_t logins; /* guards the next two */
	struct eb_throttle throttle;
	size_t waiting_logins;
	uint8_t login_key[16];
	sem_t comparisons;     /* each holds two states in memory */
	char *probe_namespace; /* one that our etcd role may read */
	struct eb_metrics metrics;
	atomic_uint large_posts; /* under way */
	atomic_bool abandon;
	struct eb_ctx ctx; /* of every request; `abandon` cancels it */
};

struct eb_exchange;

/* Answers a GET. */
typedef enum MHD_Result eb_view(struct eb_exchange *request);

struct eb_exchange {
	struct eb_service *service;
	struct MHD_Connection *connection;
	enum eb_method method; /* what it means: a POST of lock info becomes a LOCK */
	eb_view *view;	       /* that needs no password, or NULL */
	char *verb;	       /* the method as it was sent; NULL for such a view */
	char *url;	       /* its path, decoded */
	int64_t started_ms;
	bool answered;
	bool has_turn;

	unsigned refusal; /* a status, once it is clear that the request fails */
	struct eb_error err;
	uint64_t drain; /* how much more of a refused body we will read */

	struct eb_address address;
	struct eb_query query;
	char peer[NI_MAXHOST];
	char *user; /* NULL until the password is known to be right */
	struct eb_grants grants;
	char *author;
	struct eb_served generation; /* that was read or saved */
	struct eb_state state;
	uint64_t announced;
	uint64_t received;
	EVP_MD_CTX *md5;
	struct eb_buf body; /* all that no upload has taken */
	struct eb_post *upload;
	struct eb_reader *reader;
};

/* NULL if the request has none. */
const char *eb_exchange_header(const struct eb_exchange *request, const char *name);

void eb_exchange_refuse(struct eb_exchange *request, unsigned status, const char *message);

/* True if the result, whose message is in request->err, is a failure. It then sets the refusal. */
bool eb_exchange_failed(struct eb_exchange *request, int result);

/* The same for a request that Terraform never makes, to which R1 and R2 do not apply. */
enum MHD_Result eb_respond_with_failure(struct eb_exchange *request, int result);

/* Waits for the right to read whole states into memory. */
sem_t *eb_comparison_begin(struct eb_exchange *request);
void eb_comparison_end(sem_t **comparisons);
#define EB_COMPARISON_SCOPE(request)                                                               \
	EB_CLEANUP(eb_comparison_end)                                                              \
	__attribute__((unused)) sem_t *comparing_ = eb_comparison_begin(request)

/* Logs and counts the request. Each of the answers below does this. */
void eb_exchange_record(struct eb_exchange *request, unsigned status);

/* Takes over the response. */
enum MHD_Result eb_respond(struct eb_exchange *request, unsigned status, const char *type,
			   struct MHD_Response *response);
enum MHD_Result eb_respond_with(struct eb_exchange *request, unsigned status, const char *type,
				const char *text);
enum MHD_Result eb_respond_with_json(struct eb_exchange *request, const json_t *value);
enum MHD_Result eb_respond_plainly(struct eb_exchange *request, unsigned status,
				   const char *message);
enum MHD_Result eb_respond_with_refusal(struct eb_exchange *request);
