#include "server/auth_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	EB_CLEANUP(eb_accounts_clear) struct eb_accounts before = { 0 };
	EB_CLEANUP(eb_accounts_clear) struct eb_accounts after = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };
	const struct eb_account_edit edit = { "ann", "$y$hash", (const char *const[]){ NULL } };
	int parsed = eb_accounts_parse(eb_span_of(data, size), &before, NULL);

	for (size_t i = 0; i < before.count; i++)
		if (!before.items[i].secret[0] || before.items[i].grants.count == 0)
			abort();
	eb_buf_append(&text, data, size);

	int replaced = eb_auth_file_edit(&text, &edit, NULL);

	eb_accounts_parse(eb_buf_span(&text), &after, NULL);
	if (parsed == 0 && (replaced < 0 || after.count == 0))
		abort();
	return 0;
}
