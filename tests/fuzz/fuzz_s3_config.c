#include <string.h>

#include "backup/aws_profile.h"
#include "backup/s3_stored.h"
#include "base/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	EB_CLEANUP(eb_s3_options_clear) struct eb_s3_options options = { 0 };
	EB_CLEANUP(eb_s3_settings_clear) struct eb_s3_settings settings = { 0 };
	EB_CLEANUP(eb_s3_options_clear) struct eb_s3_options other = { 0 };

	(void)eb_aws_profile_parse(eb_span_of(data, size), "file", "default", &other, NULL);
	(void)eb_s3_named_ca_parse(eb_span_of(data, size), &other, NULL);
	(void)eb_s3_match_settings(eb_span_of(data, size));
	if (eb_s3_options_parse(eb_span_of(data, size), &options, NULL) < 0)
		return 0;
	eb_s3_options_set(&options, EB_S3_ENDPOINT_CA, NULL); /* it may name any local file */
	if (eb_s3_settings_make(&options, &settings, NULL) == 0 &&
	    strpbrk(settings.url, "@?# \r\n"))
		abort();
	return 0;
}
