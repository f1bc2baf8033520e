#include "backup/status.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct eb_backup_status status;

	if (eb_backup_status_decode(eb_span_of(data, size), 0, &status))
		eb_backup_health(&status, 1, 0, 0);
	return 0;
}
