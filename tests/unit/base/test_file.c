#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "tests/support/support.h"

static struct eb_error err;

static void enter_new_folder(void)
{
	ck_assert_int_eq(chdir(test_folder()), 0);
}

static void assert_content(const char *path, const char *expected)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };

	ASSERT_OK(eb_file_read(path, EB_KIB, &text, &err), &err);
	ck_assert_str_eq(eb_buf_text(&text), expected);
}

static size_t count_names(void)
{
	DIR *folder = eb_must(opendir("."));
	size_t count = 0;

	while (readdir(folder))
		count++;
	closedir(folder);
	return count - 2;
}

static mode_t permissions(const char *path)
{
	struct stat status;

	ck_assert_int_eq(stat(path, &status), 0);
	return status.st_mode & 0777;
}

START_TEST(a_new_file_shows_only_once_committed)
{
	struct eb_new_file file = { 0 };

	enter_new_folder();
	ASSERT_OK(eb_file_replace("f", eb_span_text("old"), 0600, &err), &err);
	for (int commit = 0; commit < 2; commit++) {
		ASSERT_OK(eb_new_file_open(&file, "f", 0600, &err), &err);
		ck_assert_int_eq(eb_write_all(file.fd, "new", 3), 0);
		assert_content("f", "old");
		if (commit)
			ASSERT_OK(eb_new_file_commit(&file, &err), &err);
		eb_new_file_discard(&file);
		ck_assert_uint_eq(count_names(), 1);
	}
	assert_content("f", "new");
	ck_assert_uint_eq(permissions("f"), 0600);
}
END_TEST

START_TEST(a_failed_replacement_leaves_nothing_behind)
{
	enter_new_folder();
	ck_assert_int_eq(mkdir("folder", 0700), 0);
	ck_assert_int_eq(eb_file_replace("folder", eb_span_text("x"), 0600, &err), -EISDIR);
	ck_assert_int_eq(eb_file_replace("absent/f", eb_span_text("x"), 0600, &err), -ENOENT);
	ASSERT_CONTAINS(err.cause, "absent/f");
	ck_assert_uint_eq(count_names(), 1);
}
END_TEST

START_TEST(reading_stops_at_the_limit)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };
	EB_AUTO_FREE char *longest_name = eb_format("%0255d", 0);

	enter_new_folder();
	ASSERT_OK(eb_file_replace(longest_name, eb_span_text("12345"), 0600, &err), &err);
	ASSERT_OK(eb_file_read(longest_name, 5, &text, &err), &err);
	ck_assert_int_eq(eb_file_read(longest_name, 4, &text, &err), -EFBIG);
	ck_assert_int_eq(eb_file_read("/dev/zero", EB_MIB, &text, &err), -EFBIG);
	ck_assert_int_eq(eb_file_read(".", EB_MIB, &text, &err), -EISDIR);
	ck_assert_str_eq(eb_buf_text(&text), "12345");
}
END_TEST

START_TEST(removing_a_tree_follows_no_link)
{
	enter_new_folder();
	ASSERT_OK(eb_make_private_folder("tree/a//b/", &err), &err);
	ASSERT_OK(eb_make_private_folder("kept", &err), &err);
	ASSERT_OK(eb_file_replace("kept/f", eb_span_text("safe"), 0600, &err), &err);
	ck_assert_int_eq(eb_make_private_folder("kept/f", &err), -ENOTDIR);
	ck_assert_int_eq(symlink("../../kept", "tree/a/link"), 0);

	ASSERT_OK(eb_remove_tree("tree", &err), &err);
	ASSERT_OK(eb_remove_tree("tree", &err), &err);
	ck_assert_uint_eq(count_names(), 1);
	assert_content("kept/f", "safe");
}
END_TEST

START_TEST(local_state_follows_xdg)
{
	const char *home = test_folder();
	EB_AUTO_FREE char *expected = eb_format("%s/.local/state/etcdblob/drafts", home);
	EB_AUTO_FREE char *state = NULL;
	EB_AUTO_FREE char *config = NULL;

	setenv("HOME", home, 1);
	setenv("XDG_STATE_HOME", "relative", 1);
	setenv("XDG_CONFIG_HOME", "/settings", 1);
	ASSERT_OK(eb_state_folder("drafts", &state, &err), &err);
	ASSERT_OK(eb_config_path("config", &config, &err), &err);
	ck_assert_str_eq(state, expected);
	ck_assert_uint_eq(permissions(state), 0700);
	ck_assert_str_eq(config, "/settings/etcdblob/config");
}
END_TEST

TEST_SUITE("file", a_new_file_shows_only_once_committed, a_failed_replacement_leaves_nothing_behind,
	   reading_stops_at_the_limit, removing_a_tree_follows_no_link, local_state_follows_xdg)
