#include "terraform/users.h"
#include "tests/support/support.h"

static struct eb_users *parse(struct eb_span text)
{
	struct eb_users *users = NULL;
	struct eb_error err = { 0 };

	ASSERT_OK(eb_users_parse(text, &users, &err), &err);
	return users;
}

static void assert_ann_and_bob(struct eb_span text)
{
	EB_AUTO(eb_users_free) struct eb_users *users = parse(text);

	ck_assert_int_eq(eb_users_check(users, "ann", "a b#c", "any"), EB_ADMITTED);
	ck_assert_int_eq(eb_users_check(users, "bob", "pw", "dev"), EB_ADMITTED);
	ck_assert_int_eq(eb_users_check(users, "bob", "pw", "prod"), EB_ADMITTED);
	ck_assert_int_eq(eb_users_check(users, "bob", "pw", "pro"), EB_FORBIDDEN);
	ck_assert_int_eq(eb_users_check(users, "bob", "PW", "dev"), EB_STRANGER);
	ck_assert_int_eq(eb_users_check(users, "bo", "bpw", "dev"), EB_STRANGER);
}

START_TEST(files_read_the_same_however_they_are_saved)
{
	static const char *const files[] = {
		"ann:a b#c\nbob:pw:dev,prod\n",
		"\357\273\277ann:a b#c\r\nbob:pw:dev,prod",
		"# users\n\n  ann : a b#c \t\n\tbob : pw : dev , prod,\n\n",
		"\"ann\":'a b#c':*\nbob:\"pw\":\"dev prod\" # ops\n",
		"ann:a b#c\nbob:pw:dev\nbob:pw:prod\n",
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

START_TEST(quotes_keep_colons_and_spaces)
{
	EB_AUTO(eb_users_free)
	struct eb_users *users = parse(eb_span_text("a:\" x:y #z\":dev\nb:\"open\nc:it's\n"));

	ck_assert_int_eq(eb_users_check(users, "a", " x:y #z", "dev"), EB_ADMITTED);
	ck_assert_int_eq(eb_users_check(users, "a", " x:y #z", "prod"), EB_FORBIDDEN);
	ck_assert_int_eq(eb_users_check(users, "b", "\"open", "dev"), EB_ADMITTED);
	ck_assert_int_eq(eb_users_check(users, "c", "it's", "dev"), EB_ADMITTED);
}
END_TEST

START_TEST(a_doubtful_line_is_refused_without_being_shown)
{
	static const char *const lines[] = {
		"hunter2",	  "hunter2:",	     ":hunter2",	   "a:hunter2:",
		"a:b:hunter2:ns", "a:hunter2 # ops", "a:hunter2:bad/name", "a:hunter2\xe9",
	};

	for (size_t i = 0; i < EB_COUNT(lines); i++) {
		EB_AUTO_FREE char *text = eb_format("ok:fine\n\n%s\n", lines[i]);
		struct eb_users *users = NULL;
		struct eb_error err = { 0 };

		ck_assert_int_eq(eb_users_parse(eb_span_text(text), &users, &err), -EINVAL);
		ASSERT_CONTAINS(err.cause, "line 3");
		ck_assert_ptr_null(strstr(err.cause, "hunter2"));
	}
}
END_TEST

TEST_SUITE("users", files_read_the_same_however_they_are_saved, quotes_keep_colons_and_spaces,
	   a_doubtful_line_is_refused_without_being_shown)
