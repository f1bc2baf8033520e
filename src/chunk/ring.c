/* ring.c - a cipher's data keys. What is wrapped is stored format: the 32 bytes of each key, newest
 * first; then, if there are several, how many of them are not revoked, in two little-endian bytes.
 */
#include <endian.h>
#include <errno.h>
#include <string.h>

#include "base/system.h"
#include "chunk/crypto.h"

#define NOT_REVOKED INT64_MAX

_Static_assert(EB_SEAL_OVERHEAD + sizeof(uint16_t) + (size_t)EB_DATA_KEYS_MAX * EB_KEY_SIZE <=
		       EB_WRAPPED_MAX,
	       "the longest ring can be stored");

static size_t ring_bytes(size_t count)
{
	return sizeof(struct eb_ring) + count * sizeof(struct eb_data_key);
}

static struct eb_ring *ring_new(size_t count)
{
	struct eb_ring *ring = eb_secret_alloc(ring_bytes(count));

	ring->count = count;
	return ring;
}

/* With room for `more` keys at the front. */
static struct eb_ring *ring_copy(const struct eb_ring *from, size_t more)
{
	struct eb_ring *ring = ring_new(from->count + more);

	memcpy(ring->keys + more, from->keys, from->count * sizeof(*from->keys));
	return ring;
}

static size_t unrevoked_count(const struct eb_ring *ring)
{
	size_t count = 0;

	while (count < ring->count && ring->keys[count].revoked_at == NOT_REVOKED)
		count++;
	return count;
}

static void derive_key(struct eb_data_key *key)
{
	eb_sealing_key_derive(key->secret, "etcdblob v1 seal", &key->sealing);
	eb_hkdf(key->secret, "etcdblob v1 name", key->naming, sizeof(key->naming));
}

/* Values find their key by its id, so no two may share one. */
static void generate_newest_key(struct eb_ring *ring)
{
	struct eb_data_key *key = &ring->keys[0];
	bool taken = true;

	key->revoked_at = NOT_REVOKED;
	while (taken) {
		eb_random_bytes(key->secret, sizeof(key->secret));
		derive_key(key);
		taken = false;
		for (size_t i = 1; i < ring->count; i++)
			taken |= memcmp(key->sealing.id, ring->keys[i].sealing.id,
					EB_KEY_ID_SIZE) == 0;
	}
}

static struct eb_cipher *install(struct eb_cipher *cipher, struct eb_ring *ring)
{
	eb_hkdf(ring->keys[0].secret, "etcdblob v2 cut", (uint8_t *)ring->gear, sizeof(ring->gear));
	for (size_t i = 0; i < EB_COUNT(ring->gear); i++)
		ring->gear[i] = le64toh(ring->gear[i]);
	ring->replaced = cipher->ring;
	cipher->ring = ring;
	return cipher;
}

struct eb_cipher *eb_cipher_generate(void)
{
	struct eb_ring *ring = ring_new(1);

	generate_newest_key(ring);
	return install(EB_NEW(struct eb_cipher), ring);
}

struct eb_cipher *eb_cipher_copy(const struct eb_cipher *cipher)
{
	return install(EB_NEW(struct eb_cipher), ring_copy(eb_ring_of(cipher), 0));
}

void eb_cipher_free(struct eb_cipher *cipher)
{
	struct eb_ring *ring = cipher ? cipher->ring : NULL;

	while (ring) {
		struct eb_ring *replaced = ring->replaced;

		eb_secret_free(ring, ring_bytes(ring->count));
		ring = replaced;
	}
	free(cipher);
}

int eb_cipher_add_key(struct eb_cipher *cipher, struct eb_error *err)
{
	if (eb_ring_of(cipher)->count == EB_DATA_KEYS_MAX)
		return eb_error_set(err, -EOVERFLOW,
				    "a namespace can have %d data keys in its life; copy the files "
				    "to a new one",
				    EB_DATA_KEYS_MAX);

	struct eb_ring *ring = ring_copy(eb_ring_of(cipher), 1);

	generate_newest_key(ring);
	install(cipher, ring);
	return 0;
}

void eb_cipher_revoke_old_keys(struct eb_cipher *cipher)
{
	struct eb_ring *ring = ring_copy(eb_ring_of(cipher), 0);

	for (size_t i = 1; i < ring->count; i++)
		ring->keys[i].revoked_at = 0;
	install(cipher, ring);
}

bool eb_cipher_is_rekeying(const struct eb_cipher *cipher)
{
	return unrevoked_count(eb_ring_of(cipher)) > 1;
}

bool eb_cipher_update(struct eb_cipher *cipher, const struct eb_cipher *from, int64_t revision)
{
	const struct eb_ring *known = eb_ring_of(cipher);
	const struct eb_ring *given = eb_ring_of(from);

	if (memcmp(known->keys[known->count - 1].secret, given->keys[given->count - 1].secret,
		   EB_KEY_SIZE) != 0)
		return false;

	struct eb_ring *ring = ring_copy(given, 0);

	for (size_t i = unrevoked_count(ring); i < ring->count; i++) {
		size_t ordinal = ring->count - i; /* the first key is 1 */
		int64_t before = ordinal <= known->count
					 ? known->keys[known->count - ordinal].revoked_at
					 : NOT_REVOKED;

		ring->keys[i].revoked_at = EB_MIN(before, revision);
	}
	install(cipher, ring);
	return true;
}

void eb_cipher_set_refresher(struct eb_cipher *cipher, eb_cipher_refresher *refresh, void *context)
{
	cipher->refresh = refresh;
	cipher->refresh_context = context;
}

void eb_cipher_wrap(const struct eb_cipher *cipher, const struct eb_master_key *key,
		    struct eb_span context, struct eb_buf *wrapped)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf plain = { 0 };
	const struct eb_ring *ring = eb_ring_of(cipher);
	uint16_t unrevoked = htole16((uint16_t)unrevoked_count(ring));

	/* All the room at once, or growing would leave a copy of the keys behind. */
	eb_buf_reserve(&plain, ring->count * EB_KEY_SIZE + sizeof(unrevoked));
	for (size_t i = 0; i < ring->count; i++)
		eb_buf_append(&plain, ring->keys[i].secret, EB_KEY_SIZE);
	if (ring->count > 1)
		eb_buf_append(&plain, &unrevoked, sizeof(unrevoked));
	eb_wrap(key, context, eb_buf_span(&plain), wrapped);
}

int eb_cipher_unwrap(const struct eb_master_key *key, struct eb_span context,
		     struct eb_span wrapped, struct eb_cipher **out, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf plain = { 0 };
	size_t size = wrapped.size - EB_MIN(wrapped.size, EB_SEAL_OVERHEAD);
	size_t count = size / EB_KEY_SIZE;
	uint16_t unrevoked = htole16(1);

	if (count == 0 || count > EB_DATA_KEYS_MAX ||
	    size % EB_KEY_SIZE != (count > 1 ? sizeof(unrevoked) : 0))
		return eb_error_set(err, EB_E_CORRUPT, "the wrapped data key has the wrong length");

	int r = eb_unwrap(key, context, wrapped, &plain, err);

	if (r < 0)
		return r;
	if (count > 1 && plain.size == size)
		memcpy(&unrevoked, plain.data + count * EB_KEY_SIZE, sizeof(unrevoked));
	if (plain.size != size || unrevoked == 0)
		return eb_error_set(err, EB_E_CORRUPT, "the wrapped data key is not valid");

	struct eb_ring *ring = ring_new(count);

	for (size_t i = 0; i < count; i++) {
		memcpy(ring->keys[i].secret, plain.data + i * EB_KEY_SIZE, EB_KEY_SIZE);
		derive_key(&ring->keys[i]);
		ring->keys[i].revoked_at = i < le16toh(unrevoked) ? NOT_REVOKED : 0;
	}
	*out = install(EB_NEW(struct eb_cipher), ring);
	return 0;
}
