#include "chunk/checksum.h"

#include <string.h>

#include "base/system.h"
#include "chunk/crypto.h"

static pthread_once_t key_drawn = PTHREAD_ONCE_INIT;
static uint8_t key[EB_KEY_SIZE];

static void draw_key(void)
{
	eb_random_bytes(key, sizeof(key));
}

struct eb_id eb_checksum_of(const struct eb_cipher *cipher, struct eb_span plain)
{
	static const uint8_t nonce[EB_NONCE_SIZE];
	struct eb_gcm gcm = { .key = key, .nonce = nonce, .context = plain };
	struct eb_id checksum = { 0 };

	pthread_once(&key_drawn, draw_key);
	eb_gcm_encrypt(&gcm, (struct eb_span){ 0 }, NULL, checksum.bytes);
	if (cipher)
		memcpy(checksum.bytes + EB_TAG_SIZE, eb_ring_of(cipher)->keys[0].sealing.id,
		       EB_KEY_ID_SIZE);
	return checksum;
}
