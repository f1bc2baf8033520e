/* Each line is a word of a command line, which is parsed and never run. */
#include <string.h>

#include "base/buf.h"
#include "base/memory.h"
#include "cli/parse.h"
#include "commands/table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };
	EB_CLEANUP(eb_invocation_clear) struct eb_invocation invocation = { 0 };
	struct eb_error err = { 0 };
	char *words[32] = { 0 };

	eb_buf_append(&text, data, size);

	char *rest = (char *)eb_buf_text(&text);

	for (size_t i = 0; rest && i + 1 < EB_COUNT(words); i++)
		words[i] = strsep(&rest, "\n");

	eb_catalog = eb_commands;

	int r = eb_parse_invocation(words, &invocation, &err);
	bool runs = invocation.command && invocation.command->run;
	bool informs = eb_invocation_find(&invocation, "help", 0) ||
		       eb_invocation_find(&invocation, "version", 0);

	if (r < 0 ? !err.cause[0] : !runs && !informs)
		abort();
	return 0;
}
