/* Key files, wrapped keys and sealed values. */
#include <assert.h>

#include "chunk/cipher.h"
#include "chunk/crypto.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	EB_AUTO(eb_master_key_free) struct eb_master_key *key = NULL;
	EB_AUTO(eb_cipher_free) struct eb_cipher *cipher = eb_cipher_generate();
	EB_CLEANUP(eb_buf_clear) struct eb_buf sealed = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf plain = { 0 };
	struct eb_span input = { data, size };
	struct eb_error err = { 0 };

	if (eb_master_key_parse(input, &key, &err) < 0)
		key = eb_master_key_generate();
	if (eb_cipher_unwrap(key, input, input, &cipher, &err) == 0 ||
	    eb_unseal(cipher, input, input, &plain, &err) == 0)
		abort(); /* a forgery under a new key */

	eb_seal(cipher, input, input, &sealed);
	(void)eb_unseal(cipher, input, eb_buf_span(&sealed), &plain, &err);
	assert(eb_span_equal(eb_buf_span(&plain), input));
	return 0;
}
