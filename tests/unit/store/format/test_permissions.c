#include "store/format/permissions.h"
#include "tests/support/support.h"

/* Every pattern of read bits, for two owners and two groups. */
#define FILES 32

/* Three users, each in any of the two groups. */
#define USERS 12

static struct eb_permissions file_number(unsigned n)
{
	uint32_t mode = (n & 1 ? S_IRUSR : 0) | (n & 2 ? S_IRGRP : 0) | (n & 4 ? S_IROTH : 0);

	return (struct eb_permissions){ S_IFREG | mode, n >> 3 & 1, n >> 4 & 1 };
}

static bool admits(struct eb_permissions file, unsigned user)
{
	if (user >> 2 == file.uid)
		return file.mode & S_IRUSR;
	return file.mode & (user >> file.gid & 1 ? S_IRGRP : S_IROTH);
}

START_TEST(nobody_gets_in_whom_either_keeps_out)
{
	for (unsigned i = 0; i < FILES * FILES; i++) {
		struct eb_permissions old = file_number(i % FILES);
		struct eb_permissions file = file_number(i / FILES);
		struct eb_permissions common = eb_permissions_common(old, file);
		struct eb_permissions rolled = eb_permissions_for_rollback(file, old);
		bool same_owners = old.uid == file.uid && old.gid == file.gid;

		for (unsigned user = 0; user < USERS; user++) {
			bool both = admits(old, user) && admits(file, user);

			ck_assert(both || !admits(common, user));
			ck_assert(!same_owners || both == admits(common, user));
			/* An owner can change the mode, so it never kept that one out. */
			ck_assert(admits(old, user) || user >> 2 == old.uid ||
				  !admits(rolled, user));
		}
	}
}
END_TEST

TEST_SUITE("permissions", nobody_gets_in_whom_either_keeps_out)
