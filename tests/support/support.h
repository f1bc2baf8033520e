/* support.h - what every Check test shares. A test file ends with its suite:
 *
 *   TEST_SUITE("cut", cuts_are_frozen, an_edit_moves_few_cuts)
 *
 * or defines test_suite() itself when it needs fixtures or loops. Each test runs in a process of
 * its own, with XDG_STATE_HOME, XDG_CONFIG_HOME and TMPDIR in a folder that is removed at the end.
 */
#pragma once
#include <check.h>
#include <errno.h>
#include <string.h>

#include "base/buf.h"
#include "base/ctx.h"
#include "base/memory.h"

Suite *test_suite(void);

/* What helpers and tests pass to the code under test. A test may set it for a while. */
extern _Thread_local const struct eb_ctx *test_ctx;

/* Adds a case whose timeout suits a slow, busy machine. */
TCase *test_case(Suite *suite, const char *name);

Suite *test_suite_of(const char *name, const TTest *const *tests, size_t count);

#define TEST_SUITE(name, ...)                                                                      \
	Suite *test_suite(void)                                                                    \
	{                                                                                          \
		const TTest *const tests[] = { __VA_ARGS__ };                                      \
		return test_suite_of(name, tests, EB_COUNT(tests));                                \
	}

/* A new empty folder. The path stays valid, and the folder is removed when the run ends. */
const char *test_folder(void);

/* Skips the whole program unless the tool is on PATH; with CI set, fails it instead.
 * Call it from test_suite(). */
void test_require_tool(const char *name);

/* The same seed gives the same numbers on every machine: struct test_random random = { 7 }; */
struct test_random {
	uint64_t state;
};

uint64_t test_random_u64(struct test_random *random);
size_t test_random_below(struct test_random *random, size_t limit);

/* Both append `size` bytes: incompressible ones, or lines of words. */
void test_random_bytes(struct test_random *random, size_t size, struct eb_buf *out);
void test_random_text(struct test_random *random, size_t size, struct eb_buf *out);

/* ASSERT_OK(eb_call(..., &err), &err) shows the message if the call fails. */
#define ASSERT_OK(call, err) test_assert_ok((call), (err), #call, __FILE__, __LINE__)
void test_assert_ok(int64_t result, const struct eb_error *err, const char *call, const char *file,
		    int line);

#define ASSERT_SAME_BYTES(a, b) ck_assert_msg(eb_span_equal(a, b), "%s differs from %s", #a, #b)

#define ASSERT_CONTAINS(text, part)                                                                \
	ck_assert_msg(strstr(text, part), "\"%s\" does not contain \"%s\"", text, part)
