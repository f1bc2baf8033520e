#include <jansson.h>
#include <string.h>

#include "store/format/state_scan.h"
#include "tests/support/support.h"

static struct eb_state_info scan_of(const void *data, size_t size)
{
	struct eb_state_scan scan = { 0 };

	eb_state_scan_feed(&scan, eb_span_of(data, size));
	return eb_state_scan_result(&scan);
}

static const struct {
	const char *text;
	struct eb_state_info info;
} samples[] = {
	{ "", { EB_STATE_NONE, false, 0, "" } },
	{ " \r\n", { EB_STATE_NONE, false, 0, "" } },
	{ "{\n  \"vers\n", { EB_STATE_NONE, false, 0, "" } },
	{ "{}", { EB_STATE_NONE, true, 0, "" } },
	{ "text", { EB_STATE_NONE, true, 0, "" } },
	{ "{{ template", { EB_STATE_NONE, true, 0, "" } },
	{ "{\"\x01", { EB_STATE_NONE, true, 0, "" } },
	{ "{\"version\":1,\"serial\":5}", { EB_STATE_NONE, true, 0, "" } },
	{ "{\"a\":{\"serial\":5,\"lineage\":\"l\"}}", { EB_STATE_NONE, true, 0, "" } },
	{ "{\"serial\":\"5\",\"lineage\":\"l\"}", { EB_STATE_NONE, true, 0, "" } },
	{ "{\"version\":4,\"serial\":5,\"lineage\":\"l\"}", { EB_STATE_PLAIN, true, 5, "l" } },
	{ "{\"serial\":5,\"lineage\":\"l\",\"a\":{}", { EB_STATE_PLAIN, false, 5, "l" } },
	{ "\xef\xbb\xbf{\r\n\t\"lineage\" : \"l\x1b\",\r\n\t\"a\": [\"]\"],\"serial\": 12\r\n}\r\n",
	  { EB_STATE_PLAIN, true, 12, "l?" } },
	{ "{\"serial\":2,\"lineage\":\"l\",\"encrypted_data\":\"AA\",\"encryption_version\":"
	  "\"v0\"}",
	  { EB_STATE_ENCRYPTED, true, 2, "l" } },
	{ "{\"serial\":2,\"lineage\":\"l\",\"encrypted_data\":\"A",
	  { EB_STATE_ENCRYPTED, false, 2, "l" } },
};

START_TEST(samples_are_told_apart)
{
	for (size_t i = 0; i < EB_COUNT(samples); i++) {
		struct eb_state_info info = scan_of(samples[i].text, strlen(samples[i].text));

		ck_assert_int_eq(info.kind, samples[i].info.kind);
		ck_assert_int_eq(info.whole, samples[i].info.whole);
		ck_assert_uint_eq(info.serial, samples[i].info.serial);
		ck_assert_str_eq(info.lineage, samples[i].info.lineage);
	}
}
END_TEST

/* Its strings look like the end of a state, and fall on every place in a block. */
static char *long_state(size_t layout)
{
	json_t *resources = json_array();
	json_t *state = json_pack("{sisissso}", "version", 4, "serial", 9, "lineage", "l",
				  "resources", resources);

	for (size_t i = 0; i < 2500; i++)
		json_array_append_new(resources, json_pack("{s[{ss#ss}]}", "instances", "a",
							   "\\\\\"\n}\n]}\\\"{[[\\", (int)(i % 15),
							   "b", "\\"));

	char *text = json_dumps(state, layout);

	json_decref(state);
	return text;
}

static const struct {
	size_t flags;
	enum eb_scan_need after_head;
} layouts[] = {
	{ JSON_INDENT(2), EB_SCAN_NEEDS_TAIL },
	{ JSON_COMPACT, EB_SCAN_NEEDS_ALL },
	{ JSON_INDENT(1), EB_SCAN_NEEDS_ALL },
	{ JSON_INDENT(4), EB_SCAN_NEEDS_ALL },
	{ JSON_INDENT(2) | JSON_SORT_KEYS, EB_SCAN_NEEDS_ALL },
};

static void check_prefixes(size_t layout)
{
	EB_AUTO_FREE char *text = long_state(layouts[layout].flags);
	struct eb_state_scan scan = { 0 };
	size_t size = strlen(text);

	ck_assert_uint_gt(size, EB_SCAN_HEAD);
	for (size_t at = 0; at < size; at++) {
		bool tested = at < 300 || size - at < 300 || at % 211 == 0;

		if (tested)
			ck_assert_msg(!eb_state_scan_result(&scan).whole, "whole at %zu", at);
		if (at == EB_SCAN_HEAD)
			ck_assert_int_eq(scan.need, layouts[layout].after_head);
		if (size - at < 30)
			ck_assert(!scan_of(text, at).whole);
		eb_state_scan_feed(&scan, eb_span_of(text + at, 1));
	}
	ck_assert(eb_state_scan_result(&scan).whole);
	ck_assert(scan_of(text, size).whole);
	ck_assert_uint_eq(scan_of(text, size).serial, 9);
}

START_TEST(no_prefix_of_a_state_is_whole)
{
	for (size_t i = 0; i < EB_COUNT(layouts); i++)
		check_prefixes(i);
}
END_TEST

START_TEST(an_end_laid_out_by_hand_is_whole)
{
	EB_AUTO_FREE char *text = long_state(JSON_INDENT(2));
	size_t size = strlen(text);

	text[size - 2] = ' ';
	ck_assert(scan_of(text, size).whole);
}
END_TEST

START_TEST(zeros_in_place_of_the_end_are_not_whole)
{
	static const char padded[100] = "{\"version\":4,\"serial\":5,\"lineage\":\"l\",";

	ck_assert(!scan_of(padded, sizeof(padded)).whole);
}
END_TEST

TEST_SUITE("state_scan", samples_are_told_apart, no_prefix_of_a_state_is_whole,
	   an_end_laid_out_by_hand_is_whole, zeros_in_place_of_the_end_are_not_whole)
