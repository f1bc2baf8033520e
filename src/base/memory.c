#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void *eb_must(void *allocated)
{
	if (!allocated) {
		(void)fputs("etcdblob: out of memory\n", stderr);
		abort();
	}
	return allocated;
}

void *eb_alloc(size_t count, size_t size)
{
	return eb_must(calloc(EB_MAX(count, 1), EB_MAX(size, 1)));
}

void *eb_resize(void *array, size_t count, size_t size)
{
	return eb_must(reallocarray(array, EB_MAX(count, 1), EB_MAX(size, 1)));
}

void *eb_memdup(const void *data, size_t size)
{
	void *copy = eb_resize(NULL, size, 1);

	if (size > 0)
		memcpy(copy, data, size);
	return copy;
}

char *eb_strdup(const char *text)
{
	return text ? eb_memdup(text, strlen(text) + 1) : NULL;
}

char *eb_format(const char *format, ...)
{
	char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	return eb_must(length < 0 ? NULL : text);
}

void eb_free_strings(char **strings, size_t count)
{
	for (size_t i = 0; i < count; i++)
		free(strings[i]);
	free(strings);
}

void *eb_grow(void *array, size_t count, size_t size)
{
	/* The capacity is not stored: it is the next power of two. */
	if ((count & (count - 1)) != 0)
		return array;
	return eb_resize(array, count > 0 ? 2 * count : 1, size);
}
