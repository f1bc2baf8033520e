#include "server/auth_file.h"
#include "server/throttle_policy.h"
#include "tests/support/support.h"

static struct eb_accounts parse(struct eb_span text)
{
	struct eb_accounts accounts;
	struct eb_error err = { 0 };

	ASSERT_OK(eb_accounts_parse(text, &accounts, &err), &err);
	return accounts;
}

static enum eb_right right_of(const struct eb_account *account, const char *name, const char *path)
{
	return eb_grants_right(&account->grants, name, path, false);
}

static void assert_ann_and_bob(struct eb_span text)
{
	EB_CLEANUP(eb_accounts_clear) struct eb_accounts accounts = parse(text);
	const struct eb_account *ann = &accounts.items[0];
	const struct eb_account *bob = &accounts.items[1];

	ck_assert_uint_eq(accounts.count, 2);
	ck_assert_str_eq(ann->user, "ann");
	ck_assert_str_eq(ann->secret, "a b#c");
	ck_assert_int_eq(right_of(ann, "any", "f"), EB_RIGHT_WRITE);
	ck_assert_str_eq(bob->secret, "pw");
	ck_assert_int_eq(right_of(bob, "dev", "f"), EB_RIGHT_WRITE);
	ck_assert_int_eq(right_of(bob, "prod", "f"), EB_RIGHT_READ);
	ck_assert_int_eq(right_of(bob, "pro", "f"), EB_RIGHT_NONE);
}

START_TEST(files_read_the_same_however_they_are_saved)
{
	static const char *const files[] = {
		"ann:a b#c\nbob:pw:dev,prod=ro\n",
		"\357\273\277ann:a b#c\r\nbob:pw:dev,prod/=RO",
		"# users\n\n  ann : a b#c \t\n\tbob : pw : dev , prod=ro,\n\n",
		"\"ann\":'a b#c':*\nbob:\"pw\":\"dev prod=ro\" # ops\n",
	};
	EB_CLEANUP(eb_buf_clear) struct eb_buf wide = { 0 };

	for (size_t i = 0; i < EB_COUNT(files); i++)
		assert_ann_and_bob(eb_span_text(files[i]));
	eb_buf_append(&wide, "\xff\xfe", 2);
	for (const char *letter = files[0]; *letter; letter++)
		eb_buf_append(&wide, (const char[]){ *letter, 0 }, 2);
	assert_ann_and_bob(eb_buf_span(&wide));
}
END_TEST

START_TEST(quotes_keep_colons_and_spaces_and_make_no_hash)
{
	EB_CLEANUP(eb_accounts_clear)
	struct eb_accounts accounts =
		parse(eb_span_text("a:\" x:y #z\":dev\nb:\"open\nc:it's\nd:'$y$pw'\ne:$y$hash"));

	ck_assert_str_eq(accounts.items[0].secret, " x:y #z");
	ck_assert_str_eq(accounts.items[1].secret, "\"open");
	ck_assert_str_eq(accounts.items[2].secret, "it's");
	ck_assert(!accounts.items[3].hashed && accounts.items[4].hashed);
}
END_TEST

START_TEST(a_doubtful_line_is_left_out_without_being_shown)
{
	static const char *const lines[] = {
		"hunter2",	   "hunter2:",	      ":hunter2",	    "a:hunter2:",
		"a:b:hunter2:ns",  "a:hunter2 # ops", "a:hunter2:bad/name", "a:hunter2\xe9",
		"a:$apr1$hunter2", "a:hunter2:ns=r0", "a:hunter2:ns/../",   "a:hunter2:ns =ro",
	};

	for (size_t i = 0; i < EB_COUNT(lines); i++) {
		EB_AUTO_FREE char *text = eb_format("ok:fine\n\n%s\nalso:fine", lines[i]);
		EB_CLEANUP(eb_accounts_clear) struct eb_accounts accounts = { 0 };
		struct eb_error err = { 0 };

		ck_assert_int_eq(eb_accounts_parse(eb_span_text(text), &accounts, &err), -EINVAL);
		ck_assert_uint_eq(accounts.count, 2);
		ASSERT_CONTAINS(err.cause, "line 3");
		ck_assert_ptr_null(strstr(err.cause, "hunter2"));
	}
}
END_TEST

START_TEST(the_longest_grant_decides)
{
	EB_CLEANUP(eb_accounts_clear)
	struct eb_accounts accounts =
		parse(eb_span_text("a:pw:n/prod/eu/,n/prod/=ro,n/a%20b/c/,m,m/x/=ro,both,both=ro"));
	const struct eb_account *a = &accounts.items[0];

	ck_assert_int_eq(right_of(a, "n", "prod/f"), EB_RIGHT_READ);
	ck_assert_int_eq(right_of(a, "n", "prod/eu/f"), EB_RIGHT_WRITE);
	ck_assert_int_eq(right_of(a, "n", "prod"), EB_RIGHT_NONE);
	ck_assert_int_eq(right_of(a, "n", "production/f"), EB_RIGHT_NONE);
	ck_assert_int_eq(right_of(a, "n", "a b/c/f"), EB_RIGHT_WRITE);
	ck_assert_int_eq(right_of(a, "m", "x/f"), EB_RIGHT_READ);
	ck_assert_int_eq(right_of(a, "both", "f"), EB_RIGHT_READ);
	ck_assert_int_eq(eb_grants_right(&a->grants, "n", "a b", true), EB_RIGHT_PASS);
	ck_assert_int_eq(eb_grants_right(&a->grants, "n", "a", true), EB_RIGHT_NONE);
}
END_TEST

START_TEST(a_guesser_waits_and_others_do_not)
{
	EB_AUTO_FREE struct eb_throttle *throttle = EB_NEW(struct eb_throttle);
	const struct eb_login guesser = { .address = 1, .user = 10 };
	const struct eb_login at_home = { .address = 2, .user = 10 };
	const struct eb_login neighbour = { .address = 1, .user = 11 };

	eb_throttle_succeeded(throttle, at_home);
	eb_throttle_succeeded(throttle, neighbour);
	for (int i = 0; i < 10; i++) {
		ck_assert_int_eq(eb_throttle_wait_ms(throttle, guesser, 0, 0), 0);
		eb_throttle_failed(throttle, guesser, 0);
	}
	ck_assert_int_eq(eb_throttle_wait_ms(throttle, guesser, 0, 0), 1000);
	ck_assert_int_eq(eb_throttle_wait_ms(throttle, guesser, 500, 0), 4000);
	ck_assert_int_eq(eb_throttle_wait_ms(throttle, (struct eb_login){ 3, 10 }, 0, 0), 1000);
	ck_assert_int_eq(eb_throttle_wait_ms(throttle, (struct eb_login){ 1, 12 }, 0, 0), 1000);
	ck_assert_int_eq(eb_throttle_wait_ms(throttle, at_home, 0, 0), 0);
	ck_assert_int_eq(eb_throttle_wait_ms(throttle, neighbour, 0, 0), 0);
	for (int i = 0; i < 10000; i++)
		eb_throttle_failed(throttle, guesser, 0);
	ck_assert_int_eq(eb_throttle_wait_ms(throttle, guesser, 0, INT64_C(600000)), 0);
}
END_TEST

TEST_SUITE("users", files_read_the_same_however_they_are_saved,
	   quotes_keep_colons_and_spaces_and_make_no_hash,
	   a_doubtful_line_is_left_out_without_being_shown, the_longest_grant_decides,
	   a_guesser_waits_and_others_do_not)
