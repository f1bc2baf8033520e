#include "server/http_library.h"

#include <microhttpd.h>
#include <stdarg.h>

#include "base/library.h"
#include "base/log.h"
#include "base/memory.h"

/* clang-format off */
#define FUNCTIONS(X) \
	X(add_response_header) \
	X(basic_auth_get_username_password) \
	X(create_response_from_buffer) \
	X(create_response_from_callback) \
	X(destroy_response) \
	X(free) \
	X(get_connection_info) \
	X(get_connection_values) \
	X(http_unescape) \
	X(lookup_connection_value) \
	X(queue_response) \
	X(quiesce_daemon) \
	X(set_connection_option) \
	X(start_daemon_va) \
	X(stop_daemon)
/* clang-format on */

#define FIELD(name) __typeof__(MHD_##name) *(name);
#define SYMBOL(name) { "MHD_" #name, &mhd.name },

static struct {
	FUNCTIONS(FIELD)
} mhd;
static struct eb_error failure;

static void load(void)
{
	const struct eb_symbol symbols[] = { FUNCTIONS(SYMBOL) };

	(void)eb_library_load("libmicrohttpd.so.12", "libmicrohttpd12", symbols, EB_COUNT(symbols),
			      &failure);
}

int eb_http_library_load(struct eb_error *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	return failure.code < 0 ? eb_error_copy(err, failure.code, &failure) : 0;
}

/* The parameters have the header's names. Only the first two of these can come before a daemon. */

struct MHD_Daemon *MHD_start_daemon(unsigned flags, uint16_t port, MHD_AcceptPolicyCallback apc,
				    void *apc_cls, MHD_AccessHandlerCallback dh, void *dh_cls, ...)
{
	va_list options;

	if (eb_http_library_load(NULL) < 0) {
		eb_log(EB_LOG_ERROR, "%s", failure.cause);
		return NULL;
	}
	va_start(options, dh_cls);

	struct MHD_Daemon *daemon =
		mhd.start_daemon_va(flags, port, apc, apc_cls, dh, dh_cls, options);

	va_end(options);
	return daemon;
}

size_t MHD_http_unescape(char *val)
{
	if (eb_http_library_load(NULL) < 0)
		abort();
	return mhd.http_unescape(val);
}

MHD_socket MHD_quiesce_daemon(struct MHD_Daemon *daemon)
{
	return mhd.quiesce_daemon(daemon);
}

void MHD_stop_daemon(struct MHD_Daemon *daemon)
{
	mhd.stop_daemon(daemon);
}

/* No kind of information takes a further argument. */
const union MHD_ConnectionInfo *MHD_get_connection_info(struct MHD_Connection *connection,
							enum MHD_ConnectionInfoType info_type, ...)
{
	return mhd.get_connection_info(connection, info_type);
}

/* The only option is the timeout. */
enum MHD_Result MHD_set_connection_option(struct MHD_Connection *connection,
					  enum MHD_CONNECTION_OPTION option, ...)
{
	va_list values;

	va_start(values, option);

	unsigned seconds = va_arg(values, unsigned);

	va_end(values);
	return mhd.set_connection_option(connection, option, seconds);
}

int MHD_get_connection_values(struct MHD_Connection *connection, enum MHD_ValueKind kind,
			      MHD_KeyValueIterator iterator, void *iterator_cls)
{
	return mhd.get_connection_values(connection, kind, iterator, iterator_cls);
}

const char *MHD_lookup_connection_value(struct MHD_Connection *connection, enum MHD_ValueKind kind,
					const char *key)
{
	return mhd.lookup_connection_value(connection, kind, key);
}

char *MHD_basic_auth_get_username_password(struct MHD_Connection *connection, char **password)
{
	return mhd.basic_auth_get_username_password(connection, password);
}

void MHD_free(void *ptr)
{
	mhd.free(ptr);
}

struct MHD_Response *MHD_create_response_from_buffer(size_t size, void *buffer,
						     enum MHD_ResponseMemoryMode mode)
{
	return mhd.create_response_from_buffer(size, buffer, mode);
}

struct MHD_Response *MHD_create_response_from_callback(uint64_t size, size_t block_size,
						       MHD_ContentReaderCallback crc, void *crc_cls,
						       MHD_ContentReaderFreeCallback crfc)
{
	return mhd.create_response_from_callback(size, block_size, crc, crc_cls, crfc);
}

enum MHD_Result MHD_add_response_header(struct MHD_Response *response, const char *header,
					const char *content)
{
	return mhd.add_response_header(response, header, content);
}

enum MHD_Result MHD_queue_response(struct MHD_Connection *connection, unsigned status_code,
				   struct MHD_Response *response)
{
	return mhd.queue_response(connection, status_code, response);
}

void MHD_destroy_response(struct MHD_Response *response)
{
	mhd.destroy_response(response);
}
