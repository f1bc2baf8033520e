#include "backup/name.h"
#include "backup/s3_xml.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	EB_CLEANUP(eb_s3_answer_clear) struct eb_s3_answer answer = { 0 };
	struct eb_backup_id id;

	if (eb_s3_answer_parse(eb_span_of(data, size), &answer) != (answer.root != NULL))
		abort();
	for (size_t i = 0; i < answer.object_count; i++)
		eb_backup_name_parse(answer.objects[i].key, &id);
	return 0;
}
