/* Ids, keys and sealing. The known answers come from a separate implementation of the formats
 * that cipher.c states: the key file's key is the bytes 0 to 31, the data key 32 to 63. */
#include <sys/prctl.h>

#include "base/pool.h"
#include "base/text.h"
#include "chunk/cipher.h"
#include "chunk/codec.h"
#include "tests/support/support.h"

#define KEY_DIGITS "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"
#define FINGERPRINT "49630cd368b574da"

static const char wrapped_sample[] =
	"0149630cd3010101010101010101010101520336732db153323eaa6d3456b5556f"
	"7e249c15295b3cc7edbb0448525d021bd69f7fa925a9c1ca6b2c9bf2bcbe4bc3";
static const char sealed_sample[] = "018d445e800202020202020202020202028e6a42084a513966"
				    "9e28daab6c3cfb6bbef3e3855f067a24";
static const char chunk_sample[] = "018d445e80030303030303030303030303dd84d4c9366926296a57d6b6"
				   "7d16942c1cac6690bb5abc6c6a1038f5";

static struct eb_error err;

/* Valid until the next call. */
static struct eb_span unhex(const char *digits)
{
	static uint8_t bytes[128];

	ck_assert(eb_hex_decode(digits, bytes, strlen(digits) / 2));
	return eb_span_of(bytes, strlen(digits) / 2);
}

static struct eb_master_key *parse(struct eb_span text)
{
	struct eb_master_key *key = NULL;

	ASSERT_OK(eb_master_key_parse(text, &key, &err), &err);
	return key;
}

static struct eb_cipher *sample_cipher(void)
{
	EB_AUTO(eb_master_key_free) struct eb_master_key *key = parse(eb_span_text(KEY_DIGITS));
	struct eb_cipher *cipher = NULL;

	ASSERT_OK(
		eb_cipher_unwrap(key, eb_span_text("store"), unhex(wrapped_sample), &cipher, &err),
		&err);
	return cipher;
}

static void assert_id(const struct eb_cipher *cipher, enum eb_chunk_kind kind, const char *expected)
{
	struct eb_id id = eb_id_of(cipher, kind, eb_span_text("abc"));
	struct eb_id_text text = eb_id_text(&id);
	struct eb_id parsed;

	ck_assert_str_eq(text.text, expected);
	ck_assert(eb_id_parse(expected, &parsed) && eb_id_equal(&id, &parsed));
}

START_TEST(ids_are_frozen)
{
	EB_AUTO(eb_cipher_free) struct eb_cipher *cipher = sample_cipher();

	assert_id(NULL, EB_CHUNK_DATA,
		  "6acd1f8103640d664877973644ead274c5ba63154d6120a08e43b28d3f4b6fbb");
	assert_id(NULL, EB_CHUNK_MANIFEST,
		  "a605839b883ebff40695028175eb1209490f271bd2d526fd9c648733a36fcbc1");
	assert_id(NULL, EB_CHUNK_PATCH,
		  "df9f185bf9cddee6cfa51568b80b663d9b089cfd7397de245451e6e7427da3c9");
	assert_id(cipher, EB_CHUNK_DATA,
		  "e0a938ce02dd5f26f8331edb9214c41c25dd0dcf4e8bdbb136f9b441b946da05");
}
END_TEST

START_TEST(sealed_samples_stay_readable)
{
	EB_AUTO(eb_cipher_free) struct eb_cipher *cipher = sample_cipher();
	EB_CLEANUP(eb_buf_clear) struct eb_buf plain = { 0 };
	struct eb_coding coding = { .cipher = cipher };
	struct eb_id id = eb_id_of(cipher, EB_CHUNK_DATA, eb_span_text("abc"));

	ASSERT_OK(eb_unseal(cipher, eb_span_text("place"), unhex(sealed_sample), &plain, &err),
		  &err);
	ck_assert_str_eq(eb_buf_text(&plain), "a secret");
	ASSERT_OK(eb_chunk_decode(&coding, EB_CHUNK_DATA, &id, unhex(chunk_sample), &plain, &err),
		  &err);
	ck_assert_str_eq(eb_buf_text(&plain), "abc");
}
END_TEST

START_TEST(any_change_to_a_sealed_value_is_caught)
{
	EB_AUTO(eb_cipher_free) struct eb_cipher *cipher = eb_cipher_generate();
	EB_AUTO(eb_cipher_free) struct eb_cipher *other = eb_cipher_generate();
	EB_CLEANUP(eb_buf_clear) struct eb_buf sealed = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf out = { 0 };
	struct eb_span place = eb_span_text("place");

	eb_seal(cipher, place, eb_span_text("a secret"), &sealed);

	struct eb_span value = eb_buf_span(&sealed);

	for (size_t i = 0; i < sealed.size; i++) {
		ck_assert_int_eq(eb_unseal(cipher, place, eb_span_of(value.data, i), &out, NULL),
				 EB_E_CORRUPT);
		sealed.data[i] ^= 1;
		ck_assert_int_eq(eb_unseal(cipher, place, value, &out, NULL), EB_E_CORRUPT);
		sealed.data[i] ^= 1;
	}
	ck_assert_int_eq(eb_unseal(other, place, value, &out, NULL), EB_E_CORRUPT);
	ck_assert_int_eq(eb_unseal(cipher, eb_span_text("moved"), value, &out, NULL), EB_E_CORRUPT);
	ck_assert_ptr_null(memmem(out.data, out.capacity, "secret", 6));
	ASSERT_OK(eb_unseal(cipher, place, value, &out, &err), &err);

	ck_assert_int_eq(eb_unseal(cipher, place,
				   eb_span_text("a plain record, long enough to be a sealed one"),
				   &out, NULL),
			 EB_E_CORRUPT);
	sealed.data[0] = 3;
	ck_assert_int_eq(eb_unseal(cipher, place, value, &out, NULL), EB_E_TOO_NEW);
	ck_assert_uint_eq(out.size, 0);
}
END_TEST

/* Returns `cipher` if all went well. */
static void *seal_many(void *cipher)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf plain = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf first = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf second = { 0 };
	struct test_random random = { 1 };
	struct eb_span nowhere = { 0 };

	for (size_t size = 0; size < 300; size++) {
		eb_seal(cipher, nowhere, eb_buf_span(&plain), &first);
		eb_seal(cipher, nowhere, eb_buf_span(&plain), &second);
		if (first.size != size + EB_SEAL_OVERHEAD ||
		    eb_span_equal(eb_buf_span(&first), eb_buf_span(&second)) ||
		    eb_unseal(cipher, nowhere, eb_buf_span(&first), &second, NULL) < 0 ||
		    !eb_span_equal(eb_buf_span(&plain), eb_buf_span(&second)))
			return NULL;
		test_random_bytes(&random, 1, &plain);
	}
	return cipher;
}

START_TEST(threads_share_a_cipher_and_no_two_seals_are_alike)
{
	EB_AUTO(eb_cipher_free) struct eb_cipher *cipher = eb_cipher_generate();
	pthread_t threads[4];

	for (size_t i = 0; i < EB_COUNT(threads); i++)
		threads[i] = eb_thread_start("seal", seal_many, cipher);
	for (size_t i = 0; i < EB_COUNT(threads); i++) {
		void *result = NULL;

		pthread_join(threads[i], &result);
		ck_assert_ptr_eq(result, cipher);
	}
}
END_TEST

START_TEST(rewrapping_keeps_the_data_key)
{
	EB_AUTO(eb_master_key_free) struct eb_master_key *key = eb_master_key_generate();
	EB_AUTO(eb_cipher_free) struct eb_cipher *cipher = sample_cipher();
	EB_AUTO(eb_cipher_free) struct eb_cipher *again = NULL;
	EB_CLEANUP(eb_buf_clear) struct eb_buf wrapped = { 0 };
	struct eb_span store = eb_span_text("store");

	ck_assert_int_eq(eb_cipher_unwrap(key, store, unhex(wrapped_sample), &again, &err),
			 -EKEYREJECTED);
	ASSERT_CONTAINS(err.cause, "49630cd3");

	eb_cipher_wrap(cipher, key, store, &wrapped);
	ck_assert_int_eq(
		eb_cipher_unwrap(key, eb_span_text("other"), eb_buf_span(&wrapped), &again, &err),
		-EKEYREJECTED);
	ck_assert_int_eq(eb_cipher_unwrap(key, store, unhex(sealed_sample), &again, &err),
			 EB_E_CORRUPT);
	ASSERT_OK(eb_cipher_unwrap(key, store, eb_buf_span(&wrapped), &again, &err), &err);
	ASSERT_OK(eb_unseal(again, eb_span_text("place"), unhex(sealed_sample), &wrapped, &err),
		  &err);
}
END_TEST

START_TEST(a_revoked_key_opens_only_what_is_older)
{
	EB_AUTO(eb_cipher_free) struct eb_cipher *running = sample_cipher();
	EB_AUTO(eb_cipher_free) struct eb_cipher *stored = sample_cipher();
	EB_AUTO(eb_cipher_free) struct eb_cipher *stranger = eb_cipher_generate();
	EB_CLEANUP(eb_buf_clear) struct eb_buf out = { 0 };
	struct eb_span place = eb_span_text("place");
	struct eb_span old = unhex(sealed_sample);
	struct eb_id id = eb_id_of(running, EB_CHUNK_DATA, place);

	ASSERT_OK(eb_cipher_add_key(stored, &err), &err);
	ASSERT_OK(eb_unseal(stored, place, old, &out, &err), &err);
	eb_cipher_revoke_old_keys(stored);
	ck_assert_int_eq(eb_unseal_written(stored, 1, place, old, &out, NULL), EB_E_CORRUPT);

	ck_assert(!eb_cipher_update(running, stranger, 10));
	ck_assert(eb_cipher_update(running, stored, 10));
	ck_assert(eb_cipher_update(running, stored, 20));
	ASSERT_OK(eb_unseal_written(running, 9, place, old, &out, &err), &err);
	ck_assert_int_eq(eb_unseal_written(running, 10, place, old, &out, NULL), EB_E_CORRUPT);
	ck_assert(eb_id_matches(running, EB_CHUNK_DATA, place, &id));
	ck_assert(!eb_id_matches(stranger, EB_CHUNK_DATA, place, &id));
}
END_TEST

START_TEST(the_longest_ring_is_stored)
{
	EB_AUTO(eb_master_key_free) struct eb_master_key *key = eb_master_key_generate();
	EB_AUTO(eb_cipher_free) struct eb_cipher *cipher = eb_cipher_generate();
	EB_AUTO(eb_cipher_free) struct eb_cipher *again = NULL;
	EB_CLEANUP(eb_buf_clear) struct eb_buf wrapped = { 0 };
	struct eb_span store = eb_span_text("store");

	for (size_t count = 1; count < EB_DATA_KEYS_MAX; count++)
		ASSERT_OK(eb_cipher_add_key(cipher, &err), &err);
	eb_cipher_wrap(cipher, key, store, &wrapped);
	ck_assert_uint_le(wrapped.size, EB_WRAPPED_MAX);
	ASSERT_OK(eb_cipher_unwrap(key, store, eb_buf_span(&wrapped), &again, &err), &err);
	ck_assert(eb_cipher_is_rekeying(again));
	ck_assert_int_eq(eb_cipher_add_key(again, NULL), -EOVERFLOW);
}
END_TEST

/* A patch is stored as it is, and these end like padding. */
START_TEST(padding_adds_under_a_twentieth)
{
	EB_AUTO(eb_cipher_free) struct eb_cipher *cipher = eb_cipher_generate();
	EB_AUTO_FREE uint8_t *bytes = eb_alloc(EB_CHUNK_MAX, 1);
	EB_CLEANUP(eb_buf_clear) struct eb_buf stored = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf back = { 0 };
	struct eb_coding coding = { .cipher = cipher };
	size_t repeats = 0;

	bytes[0] = 0x80;
	for (size_t size = 1; size <= EB_CHUNK_MAX; size += 1 + size / 50) {
		struct eb_span plain = eb_span_of(bytes, size);
		struct eb_id id = eb_id_of(cipher, EB_CHUNK_PATCH, plain);
		size_t previous = stored.size;

		eb_chunk_encode(&coding, EB_CHUNK_PATCH, &id, plain, &stored);
		repeats += stored.size == previous;
		ck_assert_uint_le(stored.size * 20, (size + EB_SEAL_OVERHEAD + 1) * 21);
		ASSERT_OK(eb_chunk_decode(&coding, EB_CHUNK_PATCH, &id, eb_buf_span(&stored), &back,
					  &err),
			  &err);
	}
	ck_assert_uint_gt(repeats, 200);
}
END_TEST

START_TEST(key_files_read_alike_however_they_were_saved)
{
	static const char *const saved[] = {
		KEY_DIGITS,
		"# note\netcdblob-key-1:" KEY_DIGITS "\n",
		("\xef\xbb\xbf# note\r\n\r\n  ETCDBLOB-KEY-1: 000102030405060708090A0B0C0D0E0F\r\n"
		 "101112131415161718191A1B1C1D1E1F # more\r\n"),
	};
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };

	for (size_t i = 0; i < EB_COUNT(saved); i++) {
		EB_AUTO(eb_master_key_free)
		struct eb_master_key *key = parse(eb_span_text(saved[i]));

		ck_assert_str_eq(eb_master_key_fingerprint(key), FINGERPRINT);
		eb_master_key_format(key, &text);
		ASSERT_CONTAINS(eb_buf_text(&text), "\netcdblob-key-1:" KEY_DIGITS "\n");
		eb_master_key_free(parse(eb_buf_span(&text)));
	}
}
END_TEST

START_TEST(a_bad_key_file_is_refused_and_not_quoted)
{
	static const char *const bad[] = { "", "0001020304", (KEY_DIGITS "0"), ("# " KEY_DIGITS),
					   (KEY_DIGITS "\n" KEY_DIGITS) };
	struct eb_master_key *key = NULL;

	for (size_t i = 0; i < EB_COUNT(bad); i++) {
		ck_assert_int_eq(eb_master_key_parse(eb_span_text(bad[i]), &key, &err), -EINVAL);
		ck_assert_ptr_null(strstr(err.cause, "000102"));
	}
	ck_assert_int_eq(eb_master_key_parse(eb_span_text("etcdblob-key-2:x"), &key, &err),
			 EB_E_TOO_NEW);
}
END_TEST

START_TEST(a_key_turns_core_dumps_off)
{
	ck_assert_int_eq(prctl(PR_SET_DUMPABLE, 1), 0);
	eb_master_key_free(eb_master_key_generate());
	ck_assert_int_eq(prctl(PR_GET_DUMPABLE), 0);
}
END_TEST

TEST_SUITE("cipher", ids_are_frozen, sealed_samples_stay_readable,
	   any_change_to_a_sealed_value_is_caught,
	   threads_share_a_cipher_and_no_two_seals_are_alike, rewrapping_keeps_the_data_key,
	   a_revoked_key_opens_only_what_is_older, the_longest_ring_is_stored,
	   padding_adds_under_a_twentieth, key_files_read_alike_however_they_were_saved,
	   a_bad_key_file_is_refused_and_not_quoted, a_key_turns_core_dumps_off)
