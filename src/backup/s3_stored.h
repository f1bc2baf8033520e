/* s3_stored.h - the forms in which S3 settings are stored. No I/O, and no message quotes a value.
 */
#pragma once
#include "backup/s3_settings.h"
#include "store/format/types.h"

/* Reads `key = value` lines, or k3s's Secret in YAML or JSON. If the text also has the ConfigMap
 * that the Secret names, that fills `named_ca`. Clear the options either way. */
int eb_s3_options_parse(struct eb_span bytes, struct eb_s3_options *options, struct eb_error *err);

/* The same for that Secret's keys, or a bundle's files. */
int eb_s3_options_of_pairs(const struct eb_pairs *pairs, struct eb_s3_options *options,
			   struct eb_error *err);

/* These fill `named_ca`: from PEM or a ConfigMap's manifest, and from a ConfigMap's keys. */
int eb_s3_named_ca_parse(struct eb_span bytes, struct eb_s3_options *options, struct eb_error *err);
void eb_s3_named_ca_of_pairs(const struct eb_pairs *pairs, struct eb_s3_options *options);

enum eb_s3_match {
	EB_S3_NO_MATCH,
	EB_S3_PARTIAL_MATCH, /* it has settings among much else, if only in a comment */
	EB_S3_FULL_MATCH,    /* it is mostly settings, and has a secret key */
};

enum eb_s3_match eb_s3_match_settings(struct eb_span bytes);
