/* Entries come in the order of their lines, and only a certificate spans several. */
#include <assert.h>
#include <string.h>

#include "config/ini.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int check_entry(const struct eb_ini_entry *entry, void *context, struct eb_error *err)
{
	int *last_line = context;

	(void)err;
	assert(entry->line > *last_line);
	assert(!entry->key || !strpbrk(entry->key, "=:\r\n"));
	assert(!strpbrk(entry->value, "\r\n") || (entry->key && eb_ini_key_is(entry->key, "ca")));
	*last_line = entry->line;
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct eb_ini_reader reader = { NULL, "ca", check_entry, &(int){ 0 } };

	(void)eb_ini_read(&reader, eb_span_of(data, size), NULL);
	return 0;
}
