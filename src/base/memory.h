/* memory.h - allocation and cleanup tied to scope.
 *
 * Running out of memory aborts, as it does in gRPC beneath us. So a length that comes from a
 * user, a disk or the network must be bounded before it gets here.
 */
#pragma once
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>

#include "base/error.h"

#define EB_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define EB_MIN(a, b) ((a) < (b) ? (a) : (b))
#define EB_MAX(a, b) ((a) > (b) ? (a) : (b))
#define EB_KIB ((size_t)1024)
#define EB_MIB (1024 * EB_KIB)
#define EB_GIB (1024 * EB_MIB)

/* Passes on what another library allocated, or aborts if that is NULL. */
void *eb_must(void *allocated) __attribute__((returns_nonnull));

/* Release all of these with free(). Only eb_alloc() zeroes its memory. */
void *eb_alloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *eb_resize(void *array, size_t count, size_t size) __attribute__((returns_nonnull));
void *eb_memdup(const void *data, size_t size) __attribute__((returns_nonnull));
char *eb_strdup(const char *text); /* NULL stays NULL */
char *eb_format(const char *format, ...) EB_PRINTF(1, 2) __attribute__((returns_nonnull));

void eb_free_strings(char **strings, size_t count); /* each one, and then the array */

#define EB_NEW(type) ((type *)eb_alloc(1, sizeof(type)))

/* Makes room for element number `count` in an array that only this function has sized. */
void *eb_grow(void *array, size_t count, size_t size) __attribute__((returns_nonnull));

/* Appends to a (pointer, count) pair that starts as (NULL, 0). */
#define EB_PUSH(array, count, ...)                                                                 \
	do {                                                                                       \
		(array) = eb_grow((array), (count), sizeof(*(array)));                             \
		(array)[(count)] = (__VA_ARGS__);                                                  \
		(count)++;                                                                         \
	} while (0)

/* EB_CLEANUP(eb_buf_clear) struct eb_buf buf = { 0 }; */
#define EB_CLEANUP(function) __attribute__((cleanup(function)))

/* After EB_DEFINE_AUTO(struct x, x_free), write: EB_AUTO(x_free) struct x *x = NULL; */
// NOLINTBEGIN(bugprone-macro-parentheses): a type takes none
#define EB_DEFINE_AUTO(type, function)                                                             \
	static inline void function##_auto(type **pointer)                                         \
	{                                                                                          \
		if (*pointer)                                                                      \
			function(*pointer);                                                        \
	}
// NOLINTEND(bugprone-macro-parentheses)
#define EB_AUTO(function) EB_CLEANUP(function##_auto)

static inline void eb_free_auto(void *pointer)
{
	free(*(void **)pointer);
}
#define EB_AUTO_FREE EB_CLEANUP(eb_free_auto)

/* Takes a pointer out of an EB_AUTO variable, to hand it on. */
static inline void *eb_take(void *pointer)
{
	void *taken = *(void **)pointer;

	*(void **)pointer = NULL;
	return taken;
}
#define EB_TAKE(variable) ((__typeof__(variable))eb_take(&(variable)))

static inline pthread_mutex_t *eb_scope_lock(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

static inline void eb_scope_unlock(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

/* Holds the mutex until the enclosing block ends. One per block. */
#define EB_LOCK_SCOPE(mutex)                                                                       \
	EB_CLEANUP(eb_scope_unlock)                                                                \
	__attribute__((unused)) pthread_mutex_t *eb_scoped_ = eb_scope_lock(mutex)

/* For assertions: a mutex that nobody holds is not the caller's. */
static inline bool eb_is_locked(const pthread_mutex_t *mutex)
{
	if (pthread_mutex_trylock((pthread_mutex_t *)mutex) != 0)
		return true;
	pthread_mutex_unlock((pthread_mutex_t *)mutex);
	return false;
}
