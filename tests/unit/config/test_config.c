/* Editing the config file, and what a target takes from where. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/pool.h"
#include "config/contexts.h"
#include "config/target.h"
#include "tests/support/support.h"

#define VALUES(...) ((struct eb_setting_values){ .of = { __VA_ARGS__ } })

static struct eb_error err;
static char *path;

static void write_config(const char *text)
{
	const char *home = test_folder();
	EB_AUTO_FREE char *folder = eb_format("%s/etcdblob", home);

	setenv("XDG_CONFIG_HOME", home, 1);
	for (enum eb_setting each = 0; each < EB_SETTING_COUNT; each++) {
		if (eb_setting_variable(each))
			unsetenv(eb_setting_variable(each));
	}
	free(path);
	path = eb_format("%s/config", folder);
	ASSERT_OK(eb_make_private_folder(folder, &err), &err);
	ASSERT_OK(eb_file_replace(path, eb_span_text(text), 0600, &err), &err);
}

static void assert_config(const char *expected)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };

	ASSERT_OK(eb_file_read(path, EB_MIB, &text, &err), &err);
	ck_assert_str_eq(eb_buf_text(&text), expected);
}

START_TEST(registering_keeps_what_the_user_wrote)
{
	write_config("# mine\r\n[Main] ; ours\r\nendpoints = old\r\n# why\r\ncert = c # same\r\n"
		     "user = u\r\nnamespace = web\r\n\r\n# next\r\n[other]\r\nuser = v");
	ASSERT_OK(
		eb_context_register("main",
				    &VALUES([EB_SETTING_ENDPOINTS] = "new", [EB_SETTING_CERT] = "c",
					    [EB_SETTING_KEY] = "/a #b", [EB_SETTING_USER] = ""),
				    &err),
		&err);
	assert_config(
		"# mine\r\n[Main] ; ours\r\nendpoints = new\r\n# why\r\ncert = c # same\r\n"
		"namespace = web\r\nkey = \"/a #b\"\r\n\r\n# next\r\n[other]\r\nuser = v\r\n");
}
END_TEST

START_TEST(removing_undoes_registering)
{
	write_config("# mine\n[a]\nuser = u\n");
	ASSERT_OK(eb_context_register("b", &VALUES([EB_SETTING_ENDPOINTS] = "b:1"), &err), &err);
	assert_config("# mine\n[a]\nuser = u\n\n[b]\nendpoints = b:1\n");
	ASSERT_OK(eb_context_remove("b", &err), &err);
	ASSERT_OK(eb_context_remove("absent", &err), &err);
	assert_config("# mine\n[a]\nuser = u\n");
	ASSERT_OK(eb_context_remove("a", &err), &err);
	assert_config("# mine\n");
}
END_TEST

START_TEST(what_cannot_be_written_changes_nothing)
{
	write_config("[a]\n");
	ck_assert_int_eq(
		eb_context_register("a", &VALUES([EB_SETTING_CERT] = "c\nprivate = true"), &err),
		-EINVAL);
	ck_assert_int_eq(eb_context_register("a b", &VALUES([EB_SETTING_CERT] = "c"), &err),
			 -EINVAL);
	assert_config("[a]\n");
	write_config("typo\n");
	ck_assert_int_eq(eb_context_register("a", &VALUES([EB_SETTING_CERT] = "c"), &err), -EINVAL);
	assert_config("typo\n");
}
END_TEST

START_TEST(a_linked_file_stays_linked)
{
	EB_AUTO_FREE char *real = eb_format("%s/dotfile", test_folder());
	struct stat status;

	write_config("");
	ck_assert_int_eq(rename(path, real), 0);
	ck_assert_int_eq(symlink(real, path), 0);
	ASSERT_OK(eb_context_register("a", &VALUES([EB_SETTING_USER] = "u"), &err), &err);
	assert_config("[a]\nuser = u\n");
	ck_assert(lstat(path, &status) == 0 && S_ISLNK(status.st_mode));
}
END_TEST

static void register_name(void *name)
{
	(void)eb_context_register(name, &VALUES([EB_SETTING_USER] = "u"), NULL);
	free(name);
}

START_TEST(registrations_at_once_all_land)
{
	EB_CLEANUP(eb_contexts_clear) struct eb_contexts contexts = { 0 };
	struct eb_pool *pool = eb_pool_new(8);

	write_config("");
	for (int i = 0; i < 24; i++)
		eb_pool_submit(pool, register_name, eb_format("c%d", i));
	eb_pool_free(pool);
	ASSERT_OK(eb_contexts_load(&contexts, &err), &err);
	ck_assert_uint_eq(contexts.count, 24);
}
END_TEST

static void resolve(const char *context, struct eb_setting_values flags, struct eb_target *target)
{
	struct eb_target_request request = { flags, context, .environment = true };

	eb_target_clear(target);
	ASSERT_OK(eb_target_resolve(&request, target, &err), &err);
}

START_TEST(only_its_own_etcd_is_private)
{
	EB_CLEANUP(eb_target_clear) struct eb_target target = { 0 };

	write_config("[a]\nendpoints = a:1\nprivate = yes\n[b]\nprivate = yes\n");
	resolve("a", VALUES(NULL), &target);
	ck_assert(target.store.private_cluster);
	resolve("a", VALUES([EB_SETTING_ENDPOINTS] = "shared:1"), &target);
	ck_assert(!target.store.private_cluster);
	resolve("b", VALUES(NULL), &target);
	ck_assert(!target.store.private_cluster);
}
END_TEST

START_TEST(default_credentials_do_not_go_to_another_etcd)
{
	EB_CLEANUP(eb_target_clear) struct eb_target target = { 0 };

	write_config("[default]\nendpoints = a:1\nuser = u:p\nnamespace = web\n");
	resolve(NULL, VALUES(NULL), &target);
	ck_assert_str_eq(target.etcd.password, "p");
	resolve(NULL, VALUES([EB_SETTING_ENDPOINTS] = "other:1"), &target);
	ck_assert(!target.etcd.user && !target.etcd.password);
	ck_assert_str_eq(target.store.namespace_name, "web");
}
END_TEST

START_TEST(the_nearest_password_wins)
{
	EB_CLEANUP(eb_target_clear) struct eb_target target = { 0 };

	write_config("");
	setenv("ETCDCTL_USER", "u:inherited", 1);
	resolve(NULL, VALUES([EB_SETTING_PASSWORD] = "flag"), &target);
	ck_assert_str_eq(target.etcd.user, "u");
	ck_assert_str_eq(target.etcd.password, "flag");
	setenv("ETCDCTL_PASSWORD", "inherited", 1);
	resolve(NULL, VALUES([EB_SETTING_USER] = "v:a:b"), &target);
	ck_assert_str_eq(target.etcd.password, "a:b");
	resolve(NULL, VALUES([EB_SETTING_USER] = "v:w", [EB_SETTING_PASSWORD] = "p"), &target);
	ck_assert_str_eq(target.etcd.user, "v:w");
}
END_TEST

START_TEST(values_are_typed_and_paths_absolute)
{
	EB_CLEANUP(eb_target_clear) struct eb_target target = { 0 };

	write_config("[a]\ntimeout = 1m\nquota = 8GiB\nwrite-rate = 2MiB/s\nlease = 5s\n");
	ck_assert_int_eq(chdir("/dev"), 0);
	resolve("a", VALUES([EB_SETTING_KEY_FILE] = "key"), &target);
	ck_assert_int_eq(target.etcd.timeout_ms, 60000);
	ck_assert_uint_eq(target.store.quota_bytes, UINT64_C(8) << 30);
	ck_assert_uint_eq(target.store.write_rate, 2 * EB_MIB);
	ck_assert_int_eq(target.store.lease_seconds, 5);
	ck_assert_str_eq(target.store.key_file, "/dev/key");
}
END_TEST

START_TEST(a_context_alone_ignores_the_environment)
{
	EB_CLEANUP(eb_target_clear) struct eb_target target = { 0 };

	write_config("[a]\nendpoints = a:1\n[bare]\n");
	setenv("ETCDCTL_ENDPOINTS", "other:1", 1);
	ck_assert_int_eq(eb_target_of_context("bare", &target, &err), -EINVAL);
	ck_assert_int_eq(eb_target_of_context("absent", &target, &err), -ENOENT);
	ASSERT_OK(eb_target_of_context("a", &target, &err), &err);
	ck_assert_str_eq(target.etcd.endpoints, "a:1");
}
END_TEST

TEST_SUITE("config", registering_keeps_what_the_user_wrote, removing_undoes_registering,
	   what_cannot_be_written_changes_nothing, a_linked_file_stays_linked,
	   registrations_at_once_all_land, only_its_own_etcd_is_private,
	   default_credentials_do_not_go_to_another_etcd, the_nearest_password_wins,
	   values_are_typed_and_paths_absolute, a_context_alone_ignores_the_environment)
