/* Errors, buffers, the map, the pool and the log. */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/map.h"
#include "base/pool.h"
#include "base/system.h"
#include "tests/support/support.h"

START_TEST(errors_gain_context)
{
	struct eb_error err = { 0 };

	errno = ENOENT;
	ck_assert_int_eq(eb_error_errno(&err, "open %s", "a"), -ENOENT);
	ck_assert_int_eq(eb_error_wrap(&err, -EIO, "save %d", 2), -EIO);
	ck_assert_str_eq(err.cause, "save 2: open a: No such file or directory");
	ck_assert_int_eq(err.code, -EIO);

	eb_error_set(&err, -EIO, "%.4s!", eb_error_message(&err).text);
	ck_assert_str_eq(err.cause, "save!");
	ck_assert_int_eq(eb_error_wrap(NULL, EB_E_HELD, "nobody listens"), EB_E_HELD);
}
END_TEST

START_TEST(a_long_context_does_not_push_out_the_cause)
{
	struct eb_error err = { 0 };

	eb_error_set(&err, -EIO, "the cause");
	eb_error_wrap(&err, -EIO, "%4000s", "path");
	ASSERT_CONTAINS(err.cause, "...: the cause");

	eb_error_set(&err, -EIO, "cause%4000s", "");
	eb_error_wrap(&err, -EIO, "context");
	ASSERT_CONTAINS(err.cause, "context: cause");
}
END_TEST

START_TEST(buffers_grow_and_keep_their_bytes)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf buf = { 0 };

	ck_assert_str_eq(eb_buf_text(&buf), "");
	for (int width = 1; width <= 300; width++)
		eb_buf_printf(&buf, "%*d", width, width % 10);
	ck_assert_uint_eq(strlen(eb_buf_text(&buf)), 300 * 301 / 2);
	ck_assert_mem_eq(buf.data, "1 2  3", 6);

	eb_buf_reset(&buf, EB_MIB);
	ck_assert_uint_eq(buf.size, 0);
	ck_assert_uint_eq(buf.capacity, EB_MIB);
}
END_TEST

START_TEST(pushing_keeps_every_element)
{
	EB_AUTO_FREE size_t *squares = NULL;
	size_t count = 0;

	for (size_t i = 0; i < 1000; i++)
		EB_PUSH(squares, count, i * i);
	for (size_t i = 0; i < 1000; i++)
		ck_assert_uint_eq(squares[i], i * i);
}
END_TEST

START_TEST(the_map_agrees_with_an_array)
{
	static char values[2];
	EB_CLEANUP(eb_map_clear) struct eb_map map = { 0 };
	struct test_random random = { 1 };
	void *model[500] = { 0 };
	size_t count = 0;

	for (int step = 0; step < 5000; step++) {
		size_t number = test_random_below(&random, EB_COUNT(model));
		size_t choice = test_random_below(&random, 3);
		struct eb_span key = eb_span_of(&number, sizeof(number));
		void *value = choice < 2 ? &values[choice] : NULL;

		ck_assert(eb_map_get(&map, key) == model[number]);
		ck_assert((value ? eb_map_put(&map, key, value) : eb_map_remove(&map, key)) ==
			  model[number]);
		count = count + (value != NULL) - (model[number] != NULL);
		model[number] = value;
	}
	ck_assert_uint_eq(map.count, count);
	for (struct eb_map_cursor at = { 0 }; eb_map_next(&map, &at); count--)
		ck_assert_ptr_nonnull(eb_map_remove(&map, at.key));
	ck_assert_uint_eq(count, 0);
	ck_assert_uint_eq(map.count, 0);
}
END_TEST

START_TEST(a_set_holds_null_values_and_the_empty_key)
{
	struct eb_map set = { 0 };

	eb_map_put(&set, eb_span_of(NULL, 0), NULL);
	eb_map_put(&set, eb_span_text("owned"), eb_strdup("value"));
	ck_assert(eb_map_has(&set, eb_span_text("")));
	ck_assert(!eb_map_has(&set, eb_span_of("", 1)));
	eb_map_clear_with(&set, free);
	ck_assert(!eb_map_has(&set, eb_span_text("")));
}
END_TEST

static atomic_size_t finished;

static void note_order(void *place)
{
	*(size_t *)place = finished++;
}

START_TEST(jobs_start_in_order_and_all_finish)
{
	struct eb_pool *pool = eb_pool_new(1);
	size_t order[200];

	finished = 0;
	for (size_t i = 0; i < EB_COUNT(order); i++)
		eb_pool_submit(pool, note_order, &order[i]);
	eb_pool_free(pool);
	for (size_t i = 0; i < EB_COUNT(order); i++)
		ck_assert_uint_eq(order[i], i);
}
END_TEST

static void meet(void *barrier)
{
	sigset_t blocked;

	pthread_sigmask(SIG_SETMASK, NULL, &blocked);
	finished += sigismember(&blocked, SIGINT) && !sigismember(&blocked, SIGSEGV);
	pthread_barrier_wait(barrier);
}

START_TEST(workers_run_side_by_side_with_signals_blocked)
{
	struct eb_pool *pool = eb_pool_new(4);
	pthread_barrier_t barrier;

	finished = 0;
	pthread_barrier_init(&barrier, NULL, 4);
	for (int i = 0; i < 8; i++)
		eb_pool_submit(pool, meet, &barrier);
	eb_pool_free(pool);
	ck_assert_uint_eq(finished, 8);
}
END_TEST

START_TEST(a_wait_ends_at_its_deadline)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
	int64_t deadline = eb_monotonic_ms() + 20;

	EB_LOCK_SCOPE(&mutex);
	while (eb_cond_wait_until(&cond, &mutex, deadline))
		continue;
	ck_assert_int_ge(eb_monotonic_ms(), deadline);
	ck_assert(!eb_cond_wait_until(&cond, &mutex, -1));
}
END_TEST

START_TEST(the_log_filters_and_escapes)
{
	EB_AUTO_FREE char *path = eb_format("%s/log", test_folder());
	EB_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	EB_AUTO_CLOSE int original = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };
	enum eb_log_level level = EB_LOG_ERROR;

	dup2(fd, STDERR_FILENO);
	eb_log(EB_LOG_INFO, "hidden");
	eb_log(EB_LOG_WARNING, "name %s", "a\nb\x1b[2J");
	ck_assert_int_eq(eb_log_parse_level(" INFO ", &level, NULL), 0);
	eb_log_setup(level, EB_LOG_TO_STDERR);
	eb_log(EB_LOG_INFO, "shown");
	dup2(original, STDERR_FILENO);

	ck_assert_int_eq(eb_file_read(path, EB_KIB, &text, NULL), 0);
	ck_assert_str_eq(eb_buf_text(&text),
			 "etcdblob: warning: name a\\nb\\x1b[2J\netcdblob: info: shown\n");
	ck_assert_int_eq(eb_log_parse_level("loud", &level, NULL), -EINVAL);
}
END_TEST

TEST_SUITE("base", errors_gain_context, a_long_context_does_not_push_out_the_cause,
	   buffers_grow_and_keep_their_bytes, pushing_keeps_every_element,
	   the_map_agrees_with_an_array, a_set_holds_null_values_and_the_empty_key,
	   jobs_start_in_order_and_all_finish, workers_run_side_by_side_with_signals_blocked,
	   a_wait_ends_at_its_deadline, the_log_filters_and_escapes)
