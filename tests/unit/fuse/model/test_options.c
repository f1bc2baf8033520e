#include <stddef.h>

#include "fuse/model/options.h"
#include "tests/support/support.h"

static int collect(const char *name, const char *value, void *others, struct eb_error *err)
{
	(void)err;
	if (!value)
		return -ENOENT;
	eb_buf_printf(others, "[%s %s]", name, value);
	return 0;
}

START_TEST(a_line_of_fstab_is_understood)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf others = { 0 };
	struct eb_mount_options options = { 0 };
	struct eb_error err = { 0 };

	ASSERT_OK(eb_mount_options_parse("rw,_netdev,nofail,user,x-systemd.requires=etcd.service,,"
					 "RO, allow_other,uid=1000,key_file=/a=b,user=bob,"
					 "endpoints=\"a:1,b:2\",prefix=/x\\,y,dev,suid",
					 &options, collect, &others, &err),
		  &err);
	ck_assert(options.read_only && options.allow_other && options.show_uid);
	ck_assert(!options.show_gid && !options.publish_partial);
	ck_assert_uint_eq(options.uid, 1000);
	ck_assert_str_eq(eb_buf_text(&others),
			 "[key-file /a=b][user bob][endpoints a:1,b:2][prefix /x,y]");
}

START_TEST(a_bad_option_is_named)
{
	static const char *const cases[][2] = {
		{ "ro,colour", "'colour'" },
		{ "uid", "needs a number" },
		{ "gid=4294967295", "needs a number" },
		{ "ro=no", "takes no value" },
		{ "prefix=\"a", "not closed" },
	};

	for (size_t i = 0; i < EB_COUNT(cases); i++) {
		struct eb_mount_options options = { 0 };
		struct eb_error err = { 0 };

		ck_assert_int_eq(eb_mount_options_parse(cases[i][0], &options, NULL, NULL, &err),
				 -EINVAL);
		ASSERT_CONTAINS(err.cause, cases[i][1]);
	}
}

TEST_SUITE("options", a_line_of_fstab_is_understood, a_bad_option_is_named)
