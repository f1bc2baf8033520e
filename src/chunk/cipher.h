/* cipher.h - keys and sealing, by AES-256-GCM. Safe from any thread.
 *
 * A key file's key wraps a namespace's ring of random data keys, which gains one at each rekey. The
 * keys that seal, name and cut chunks are derived from the newest. The older ones check old ids,
 * and open old values until they are revoked.
 *
 * All of them live in memory that is wiped when freed and left out
 * of core dumps. Making any key also turns core dumps off for the process, because OpenSSL's
 * working copies and the plain bytes are in ordinary memory.
 */
#pragma once
#include "base/buf.h"
#include "base/memory.h"

/* A sealed value is this much longer: version, key id, nonce and tag. */
#define EB_SEAL_OVERHEAD (1 + 4 + 12 + 16)

#define EB_DATA_KEYS_MAX 1000
#define EB_WRAPPED_MAX (32 * EB_KIB)

struct eb_master_key; /* what a key file holds */
struct eb_cipher;     /* a ring of data keys, ready for use */

struct eb_master_key *eb_master_key_generate(void);

/* A key file's text. Wipe it after use. Parsing allows a BOM, CRLF, spaces and either case. */
void eb_master_key_format(const struct eb_master_key *key, struct eb_buf *text);
int eb_master_key_parse(struct eb_span text, struct eb_master_key **out, struct eb_error *err);

/* A short public name for the key, valid as long as the key. */
const char *eb_master_key_fingerprint(const struct eb_master_key *key);
void eb_master_key_free(struct eb_master_key *key);
EB_DEFINE_AUTO(struct eb_master_key, eb_master_key_free)

struct eb_cipher *eb_cipher_generate(void);

/* Replaces the contents of `wrapped`. Unwrapping needs the same key and context, or gives
 * -EKEYREJECTED. */
void eb_cipher_wrap(const struct eb_cipher *cipher, const struct eb_master_key *key,
		    struct eb_span context, struct eb_buf *wrapped);
int eb_cipher_unwrap(const struct eb_master_key *key, struct eb_span context,
		     struct eb_span wrapped, struct eb_cipher **out, struct eb_error *err);
void eb_cipher_free(struct eb_cipher *cipher);
EB_DEFINE_AUTO(struct eb_cipher, eb_cipher_free)

/* The ring as it is now. */
struct eb_cipher *eb_cipher_copy(const struct eb_cipher *cipher);

/* The two ends of a rekey. Adding gives -EOVERFLOW past EB_DATA_KEYS_MAX. */
int eb_cipher_add_key(struct eb_cipher *cipher, struct eb_error *err);
void eb_cipher_revoke_old_keys(struct eb_cipher *cipher);
bool eb_cipher_is_rekeying(const struct eb_cipher *cipher);

/* Takes the ring of `from`, which was stored at `revision`, while others use the cipher. One thread
 * at a time may. False if the two do not come from the same first key. */
bool eb_cipher_update(struct eb_cipher *cipher, const struct eb_cipher *from, int64_t revision);

/* Called when a value names a data key that the ring lacks, to update the ring. Its failure is that
 * of the opening. Set it before the cipher is shared. */
typedef int eb_cipher_refresher(void *context, struct eb_error *err);
void eb_cipher_set_refresher(struct eb_cipher *cipher, eb_cipher_refresher *refresh, void *context);

/* Whether a value names one of the data keys before the newest. */
bool eb_sealed_with_old_key(const struct eb_cipher *cipher, struct eb_span sealed);

/* Both replace the contents of their output. `context` is authenticated and not stored: it ties
 * a value to its place. Opening gives EB_E_CORRUPT for an altered or misplaced value, and
 * EB_E_TOO_NEW for one of a newer version. Input and output must not overlap. */
void eb_seal(const struct eb_cipher *cipher, struct eb_span context, struct eb_span plain,
	     struct eb_buf *sealed);
int eb_unseal(const struct eb_cipher *cipher, struct eb_span context, struct eb_span sealed,
	      struct eb_buf *plain, struct eb_error *err);

/* eb_unseal() for a value that was written at this revision. A key that eb_cipher_update() saw
 * revoked still opens what is older, so that a read of an earlier revision outlasts a rekey. */
#define EB_ANY_DATA_KEY INT64_MIN
int eb_unseal_written(const struct eb_cipher *cipher, int64_t revision, struct eb_span context,
		      struct eb_span sealed, struct eb_buf *plain, struct eb_error *err);

/* Seals as eb_seal() does, but adds to the output. */
void eb_seal_after(const struct eb_cipher *cipher, struct eb_span context, struct eb_span plain,
		   struct eb_buf *sealed);
