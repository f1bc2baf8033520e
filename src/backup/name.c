#include "backup/name.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/text.h"

#define SECONDS_FORMAT "%Y%m%dT%H%M%S"
#define TAIL_SIZE (sizeof("-20260131T235959.999Z-0123456789abcdef.ebk") - 1)

uint64_t eb_backup_store_of(struct eb_store *store)
{
	uint64_t number = htobe64(store->ns->cluster_id);
	uint8_t both[EB_STORE_ID_SIZE + sizeof(number)];

	struct eb_settings settings = eb_namespace_settings(store->ns);

	memcpy(both, settings.store_id, EB_STORE_ID_SIZE);
	memcpy(both + EB_STORE_ID_SIZE, &number, sizeof(number));

	struct eb_id hash = eb_id_of(NULL, EB_CHUNK_DATA, eb_span_of(both, sizeof(both)));

	memcpy(&number, hash.bytes, sizeof(number));
	return be64toh(number);
}

struct eb_backup_name eb_backup_name(const struct eb_backup_id *id)
{
	struct eb_backup_name name;
	uint64_t time_ms = (uint64_t)(EB_MAX(id->time_ns, 0) / EB_NS_PER_MS);
	time_t seconds = (time_t)(time_ms / 1000);
	char date[16] = "";
	struct tm parts;

	if (gmtime_r(&seconds, &parts))
		(void)strftime(date, sizeof(date), SECONDS_FORMAT, &parts);
	snprintf(name.text, sizeof(name.text), "%s-%s.%03uZ-%016" PRIx64 ".ebk", id->namespace_name,
		 date, (unsigned)(time_ms % 1000), id->store);
	return name;
}

bool eb_backup_name_parse(const char *text, struct eb_backup_id *id)
{
	size_t size = strlen(text);
	struct tm parts = { 0 };
	char *end = NULL;

	*id = (struct eb_backup_id){ 0 };
	if (size <= TAIL_SIZE || size - TAIL_SIZE > EB_NAMESPACE_MAX)
		return false;
	memcpy(id->namespace_name, text, size - TAIL_SIZE);

	const char *rest = strptime(text + size - TAIL_SIZE, "-" SECONDS_FORMAT ".", &parts);
	int64_t seconds = rest ? timegm(&parts) : -1;

	if (seconds < 0 || seconds >= INT64_MAX / EB_NS_PER_SECOND)
		return false;

	unsigned long ms = strtoul(rest, &end, 10);

	if (ms > 999 || strncmp(end, "Z-", 2) != 0)
		return false;
	id->time_ns = seconds * EB_NS_PER_SECOND + (int64_t)ms * EB_NS_PER_MS;
	id->store = strtoull(end + 2, NULL, 16);
	return eb_namespace_check_name(id->namespace_name, NULL) == 0 &&
	       strcmp(eb_backup_name(id).text, text) == 0;
}
