/* The runner, and the folder that holds everything a run leaves behind. */
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "tests/support/support.h"

static char *root;
static pid_t runner;
static char **folders; /* kept, so that a leak checker sees them as in use */
static size_t folder_count;

static void remove_root(void)
{
	if (getpid() == runner)
		(void)eb_remove_tree(root, NULL);
}

static char *make_folder(const char *parent, const char *name)
{
	char *path = eb_format("%s/%s-XXXXXX", parent, name);

	if (!mkdtemp(path)) {
		perror(path);
		exit(EXIT_FAILURE);
	}
	return path;
}

const char *test_folder(void)
{
	EB_PUSH(folders, folder_count, make_folder(root, "t"));
	return folders[folder_count - 1];
}

int main(void)
{
	const char *parent = getenv("TMPDIR");

	runner = getpid();
	root = make_folder(parent && *parent ? parent : "/tmp", "etcdblob-test");
	if (atexit(remove_root) != 0)
		return EXIT_FAILURE;
	setenv("TMPDIR", root, 1);
	setenv("XDG_STATE_HOME", test_folder(), 1);
	setenv("XDG_CONFIG_HOME", test_folder(), 1);

	SRunner *tests = srunner_create(test_suite());

	srunner_run_all(tests, CK_ENV);

	bool passed = srunner_ntests_run(tests) > 0 && srunner_ntests_failed(tests) == 0;

	srunner_free(tests);
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
