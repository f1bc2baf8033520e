/* The syntax that the config file and the S3 settings share. */
#include "config/ini.h"
#include "tests/support/support.h"

#define PEM "-----BEGIN X-----\nAA==\n-----END X-----"

static struct eb_error err;

static int list_entry(const struct eb_ini_entry *entry, void *list, struct eb_error *failure)
{
	if (strcmp(entry->value, "refused") == 0)
		return eb_error_set(failure, -EINVAL, "by the handler");
	eb_buf_printf(list, "%d%s<%s>", entry->line, entry->key ? entry->key : "[]", entry->value);
	return 0;
}

static int read_text(const char *text, struct eb_buf *list)
{
	const struct eb_ini_reader reader = { "file", "the-ca", list_entry, list };

	return eb_ini_read(&reader, eb_span_text(text), &err);
}

START_TEST(entries_come_with_their_lines)
{
	static const char *const cases[][2] = {
		{ "", "" },
		{ "---\n# a\n ; b\u00a0\n\n\t[ 'x' ] # c\r\n  a=1\rb : 2", "5[]<x>6a<1>7b<2>" },
		{ "a = u:p=q\nb: u=p:q\nc =", "1a<u:p=q>2b<u=p:q>3c<>" },
		{ "a = 1#2;3 4 \t; c\u00a0\nb = #1", "1a<1#2;3 4>2b<#1>" },
		{ "a = \" 1 #2\" # \"c\"\nb = 'it's'\nc = \"\"", "1a< 1 #2>2b<it's>3c<>" },
		{ "a = \u201c1\u00a0\u201d\nb = c:\\n\"", "1a<1\u00a0>2b<c:\\n\">" },
		{ "THE_CA = \"" PEM "\"\na = 1", "1THE_CA<" PEM "\n>4a<1>" },
		{ "the-ca: |\n  " PEM "\n\n# next\n" PEM, "1the-ca<" PEM "\n" PEM "\n>" },
		{ "the-ca = ca.pem\na = 1", "1the-ca<ca.pem>2a<1>" },
	};

	for (size_t i = 0; i < EB_COUNT(cases); i++) {
		EB_CLEANUP(eb_buf_clear) struct eb_buf list = { 0 };

		ASSERT_OK(read_text(cases[i][0], &list), &err);
		ck_assert_str_eq(eb_buf_text(&list), cases[i][1]);
	}
}
END_TEST

START_TEST(a_fault_names_its_line_and_quotes_nothing)
{
	static const char *const cases[][2] = {
		{ "\nhush", "file, line 2: expected" },
		{ "[hush] x", "line 1: a heading" },
		{ "hush = \"hush\" x", "line 1: the quote" },
		{ "a = '", "line 1: the quote" },
		{ "a\u00a0= hush", "line 1: it has a no-break space" },
		{ "a = hush\u00a0# c", "line 1: it has a no-break space" },
		{ "\u00a0[a]", "line 1: it has a no-break space" },
		{ "\nthe-ca = -----BEGIN X-----\nhush", "line 2: the certificate has no END" },
		{ "a =\n" PEM, "line 2: expected" },
		{ "a = 1\nb = refused\nhush", "file, line 2: by the handler" },
		{ "\xff\xfe!", "file: not valid UTF-16" },
	};

	for (size_t i = 0; i < EB_COUNT(cases); i++) {
		EB_CLEANUP(eb_buf_clear) struct eb_buf list = { 0 };

		ck_assert_msg(read_text(cases[i][0], &list) == -EINVAL, "%s", cases[i][0]);
		ASSERT_CONTAINS(err.cause, cases[i][1]);
		ck_assert_ptr_null(strstr(err.cause, "hush"));
	}
}
END_TEST

TEST_SUITE("ini", entries_come_with_their_lines, a_fault_names_its_line_and_quotes_nothing)
