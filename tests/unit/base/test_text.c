#include "base/text.h"
#include "tests/support/support.h"

#define LITERAL(text) eb_span_of(text, sizeof(text) - 1)

static struct eb_error err;

START_TEST(sizes_parse)
{
	static const struct {
		const char *text;
		uint64_t bytes;
	} good[] = {
		{ "0", 0 },
		{ " 64MiB\r\n", 67108864 },
		{ "64 mib", 67108864 },
		{ "1.5G", 1610612736 },
		{ "10MB", 10000000 },
		{ "8Gi", 8589934592 },
		{ "0.001k", 1 },
		{ "18446744073709551615", UINT64_MAX },
	};
	static const char *const bad[] = { "",
					   "M",
					   "-1",
					   "1.5",
					   "1.M",
					   "1X",
					   "1M2",
					   "0x10",
					   "1e3",
					   "16777216T",
					   "18446744073709551616" };
	uint64_t bytes = 0;

	for (size_t i = 0; i < EB_COUNT(good); i++) {
		ASSERT_OK(eb_parse_size(good[i].text, &bytes, &err), &err);
		ck_assert_uint_eq(bytes, good[i].bytes);
	}
	for (size_t i = 0; i < EB_COUNT(bad); i++) {
		ck_assert_msg(eb_parse_size(bad[i], &bytes, &err) == -EINVAL, "took %s", bad[i]);
		ck_assert_msg(eb_parse_u64(bad[i], &bytes, &err) == -EINVAL, "took %s", bad[i]);
	}
}
END_TEST

START_TEST(durations_parse)
{
	static const struct {
		const char *text;
		int64_t ms;
	} good[] = {
		{ "0", 0 },	     { "250ms", 250 }, { " 1H 30M ", 5400000 },
		{ "7d", 604800000 }, { "1.5s", 1500 },
	};
	static const char *const bad[] = { "", "30", "s", "-1s", "1h30", "1y", "106751991168d" };
	int64_t ms = -1;

	for (size_t i = 0; i < EB_COUNT(good); i++) {
		ASSERT_OK(eb_parse_duration(good[i].text, &ms, &err), &err);
		ck_assert_int_eq(ms, good[i].ms);
	}
	for (size_t i = 0; i < EB_COUNT(bad); i++)
		ck_assert_msg(eb_parse_duration(bad[i], &ms, &err) == -EINVAL, "took %s", bad[i]);
}
END_TEST

START_TEST(a_shown_duration_reads_back)
{
	struct test_random random = { 2 };

	for (int i = 0; i < 1000; i++) {
		int64_t ms = (int64_t)(test_random_u64(&random) >> (1 + i % 63));
		int64_t parsed = -1;

		ASSERT_OK(eb_parse_duration(eb_text_duration(ms).text, &parsed, &err), &err);
		ck_assert_int_eq(parsed, ms);
	}
}
END_TEST

static void assert_shown(struct eb_short_text shown, const char *expected)
{
	ck_assert_str_eq(shown.text, expected);
}

START_TEST(values_are_shown)
{
	assert_shown(eb_text_size(1023), "1023 B");
	assert_shown(eb_text_size(EB_MIB - 1), "1.0 MiB");
	assert_shown(eb_text_size(1536 * EB_KIB), "1.5 MiB");
	assert_shown(eb_text_size(UINT64_MAX), "16.0 EiB");
	assert_shown(eb_text_duration(7500000), "2h5m");
	assert_shown(eb_text_duration(-250), "-250ms");
	assert_shown(eb_text_time(INT64_C(1000000000999999999)), "2001-09-09T01:46:40Z");
	assert_shown(eb_text_time(-1), "1969-12-31T23:59:59Z");
}
END_TEST

START_TEST(words_and_hexadecimal_parse)
{
	uint8_t bytes[2];
	char digits[5];
	bool value = false;

	ck_assert(eb_parse_bool(" Yes ", &value, NULL) == 0 && value);
	ck_assert(eb_parse_bool("OFF", &value, NULL) == 0 && !value);
	ck_assert_int_eq(eb_parse_bool("maybe", &value, NULL), -EINVAL);

	ck_assert(eb_hex_decode("0af9", bytes, 2));
	ck_assert_mem_eq(bytes, "\x0a\xf9", 2);
	eb_hex_encode(bytes, 2, digits);
	ck_assert_str_eq(digits, "0af9");
	ck_assert(!eb_hex_decode("0AF9", bytes, 2) && !eb_hex_decode("0af", bytes, 2) &&
		  !eb_hex_decode("0af9x", bytes, 2));
}
END_TEST

START_TEST(escaping_leaves_only_harmless_text)
{
	static const struct {
		const char *raw;
		const char *escaped;
		bool valid;
	} cases[] = {
		{ "caf\xc3\xa9 \xf0\x9f\x94\x91", "caf\xc3\xa9 \xf0\x9f\x94\x91", true },
		{ "\t\n\x1b\x7f", "\\t\\n\\x1b\\x7f", true },
		{ "\xc2\x9b", "\\xc2\\x9b", true },		       /* a C1 control */
		{ "\xe2\x80\x8f", "\\xe2\\x80\\x8f", true },	       /* right-to-left mark */
		{ "\xc0\xaf", "\\xc0\\xaf", false },		       /* overlong */
		{ "\xed\xa0\x80", "\\xed\\xa0\\x80", false },	       /* a surrogate */
		{ "\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80", false }, /* past U+10FFFF */
		{ "a\xe2\x82", "a\\xe2\\x82", false },		       /* cut short */
	};

	for (size_t i = 0; i < EB_COUNT(cases); i++) {
		EB_AUTO_FREE char *escaped = eb_escape(cases[i].raw);

		ck_assert_str_eq(escaped, cases[i].escaped);
		ck_assert_int_eq(eb_utf8_valid(eb_span_text(cases[i].raw)), cases[i].valid);
	}
}
END_TEST

static int normalize(struct eb_span saved, struct eb_buf *text)
{
	text->size = 0;
	eb_buf_append(text, saved.data, saved.size);
	return eb_text_normalize(text, &err);
}

START_TEST(files_read_alike_however_they_were_saved)
{
	const struct eb_span saved[] = {
		LITERAL("x\xc3\xa9\n\n"),
		LITERAL("\xef\xbb\xbfx\xc3\xa9\r\n\r\n"),
		LITERAL("x\xc3\xa9\r\r"),
		LITERAL("\xff\xfex\0\xe9\0\r\0\n\0\n\0"),
		LITERAL("\xfe\xff\0x\0\xe9\0\n\0\n"),
	};
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };

	for (size_t i = 0; i < EB_COUNT(saved); i++) {
		ASSERT_OK(normalize(saved[i], &text), &err);
		ck_assert_str_eq(eb_buf_text(&text), "x\xc3\xa9\n\n");
	}
	ck_assert_int_eq(normalize(LITERAL("\xff\xfex"), &text), -EINVAL);
	ck_assert_int_eq(normalize(LITERAL("xyz\0"), &text), -EINVAL);
	ck_assert_int_eq(normalize(LITERAL("x\0\xe9\0\n\0"), &text), -EINVAL);
	ASSERT_CONTAINS(err.cause, "UTF-16 without a byte order mark");
}
END_TEST

TEST_SUITE("text", sizes_parse, durations_parse, a_shown_duration_reads_back, values_are_shown,
	   words_and_hexadecimal_parse, escaping_leaves_only_harmless_text,
	   files_read_alike_however_they_were_saved)
