#include "backup/s3_sign.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define ALGORITHM "AWS4-HMAC-SHA256"

struct eb_s3_hash eb_s3_hash(struct eb_span bytes)
{
	uint8_t sum[SHA256_DIGEST_LENGTH];
	struct eb_s3_hash hash;

	eb_must(SHA256(bytes.size ? bytes.data : (const uint8_t *)"", bytes.size, sum));
	eb_hex_encode(sum, sizeof(sum), hash.text);
	return hash;
}

/* Replaces the key with the HMAC of the text under it. */
static void chain(struct eb_buf *key, const char *text)
{
	uint8_t next[SHA256_DIGEST_LENGTH];

	eb_must(HMAC(EVP_sha256(), key->data, (int)key->size, (const uint8_t *)text, strlen(text),
		     next, NULL));
	eb_buf_wipe(key);
	eb_buf_append(key, next, sizeof(next));
	explicit_bzero(next, sizeof(next));
}

static struct eb_s3_hash hash_request(const struct eb_s3_signing *request, struct eb_buf *names)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };

	eb_buf_printf(&text, "%s\n%s\n%s\n", request->method, request->path, request->query);
	for (size_t i = 0; i < request->header_count; i++) {
		const struct eb_s3_header *header = &request->headers[i];

		if (!header->value)
			continue;
		eb_buf_printf(&text, "%s:%s\n", header->name, header->value);
		eb_buf_printf(names, "%s%s", names->size ? ";" : "", header->name);
	}
	eb_buf_printf(&text, "\n%s\n%s", eb_buf_text(names), request->payload_hash);
	return eb_s3_hash(eb_buf_span(&text));
}

char *eb_s3_sign(const struct eb_s3_settings *settings, const struct eb_s3_signing *request)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf key = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf names = { 0 };
	EB_AUTO_FREE char *day = eb_format("%.8s", request->time);
	EB_AUTO_FREE char *scope = eb_format("%s/%s/s3/aws4_request", day, settings->region);
	EB_AUTO_FREE char *to_sign = eb_format(ALGORITHM "\n%s\n%s\n%s", request->time, scope,
					       hash_request(request, &names).text);
	const char *const steps[] = { day, settings->region, "s3", "aws4_request", to_sign };
	struct eb_s3_hash signature;

	eb_buf_printf(&key, "AWS4%s", settings->secret_key);
	for (size_t i = 0; i < EB_COUNT(steps); i++)
		chain(&key, steps[i]);
	eb_hex_encode(key.data, key.size, signature.text);
	return eb_format(ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
			 settings->access_key, scope, eb_buf_text(&names), signature.text);
}
