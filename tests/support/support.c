#include "tests/support/support.h"

#include <stdio.h>

#include "base/file.h"
#include "base/sequence.h"

enum {
	TIMEOUT_SECONDS = 120,
	EXIT_SKIPPED = 77, /* as Meson reads it */
};

_Thread_local const struct eb_ctx *test_ctx = EB_BACKGROUND;

TCase *test_case(Suite *suite, const char *name)
{
	TCase *tests = tcase_create(name);

	tcase_set_timeout(tests, TIMEOUT_SECONDS);
	suite_add_tcase(suite, tests);
	return tests;
}

Suite *test_suite_of(const char *name, const TTest *const *tests, size_t count)
{
	Suite *suite = suite_create(name);
	TCase *all = test_case(suite, name);

	for (size_t i = 0; i < count; i++)
		tcase_add_test(all, tests[i]);
	return suite;
}

void test_require_tool(const char *name)
{
	EB_AUTO_FREE char *path = eb_find_program(name);
	const char *ci = getenv("CI");

	if (path)
		return;
	(void)fprintf(stderr, "skipped: %s is not installed\n", name);
	exit(ci && *ci ? EXIT_FAILURE : EXIT_SKIPPED);
}

uint64_t test_random_u64(struct test_random *random)
{
	return eb_sequence_next(&random->state);
}

size_t test_random_below(struct test_random *random, size_t limit)
{
	return limit > 0 ? test_random_u64(random) % limit : 0;
}

void test_random_bytes(struct test_random *random, size_t size, struct eb_buf *out)
{
	eb_sequence_fill(&random->state, eb_buf_reserve(out, size), size);
	out->size += size;
}

void test_random_text(struct test_random *random, size_t size, struct eb_buf *out)
{
	static const char *const words[] = { "name", "region", "subnet", "policy",
					     "tags", "owner",  "volume", "address" };
	size_t end = out->size + size;

	while (out->size < end) {
		uint64_t bits = test_random_u64(random);

		eb_buf_printf(out, "    \"%s_%s\": \"%s-%x\",\n", words[bits & 7],
			      words[bits >> 3 & 7], words[bits >> 6 & 7], (unsigned)(bits >> 48));
	}
	out->size = end;
}

void test_assert_ok(int64_t result, const struct eb_error *err, const char *call, const char *file,
		    int line)
{
	if (result < 0)
		ck_abort_msg("%s:%d: %s: %s (%d)", file, line, call,
			     err ? eb_error_message(err).text : "failed", (int)result);
}
