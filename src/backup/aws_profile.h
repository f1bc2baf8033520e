/* aws_profile.h - S3 keys from the files that AWS's own tools read. */
#pragma once
#include "backup/s3_settings.h"

/* If the options have neither key, takes both from the profile that AWS_PROFILE names, with its
 * session token and, unless one is set, its region. Runs no program and asks no service. */
int eb_aws_profile_inherit(struct eb_s3_options *options, struct eb_error *err);

/* Adds what one file has for the profile. `path` is for messages. Returns 1 if it is there. */
int eb_aws_profile_parse(struct eb_span bytes, const char *path, const char *profile,
			 struct eb_s3_options *options, struct eb_error *err);
