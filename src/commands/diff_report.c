#include "commands/diff_report.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/output.h"

static void print_item(char sign, const json_t *item)
{
	const json_t *values = json_object_get(item, "values");
	const json_t *attributes = values ? NULL : json_object_get(item, "attributes");

	eb_print("%c %s", sign, json_string_value(json_object_get(item, "address")));
	for (size_t i = 0; i < json_array_size(attributes); i++)
		eb_print("    %s", json_string_value(json_array_get(attributes, i)));
	for (size_t i = 0; i < json_array_size(values); i++) {
		const json_t *value = json_array_get(values, i);
		EB_AUTO_FREE char *text = eb_diff_value_text(value);

		eb_print("    %s: %s", json_string_value(json_object_get(value, "attribute")),
			 text);
	}
	if (json_object_get(item, "truncated"))
		eb_print("    and more");
}

/* Into a pipe or file it goes as it is, for patch(1). */
static void print_text(const char *text)
{
	if (!isatty(STDOUT_FILENO)) {
		(void)fputs(text, stdout);
		return;
	}
	while (*text) {
		size_t size = strcspn(text, "\n\t");
		EB_AUTO_FREE char *part = eb_must(strndup(text, size));
		EB_AUTO_FREE char *escaped = eb_escape(part);

		(void)printf("%s%.1s", escaped, text + size);
		text += size + (text[size] != '\0');
	}
}

void eb_print_diff(const json_t *diff)
{
	const char *text = json_string_value(json_object_get(diff, "text"));
	const char *verdict = eb_diff_verdict(diff);

	for (size_t i = 0; i < EB_COUNT(eb_diff_lists); i++) {
		const json_t *list = json_object_get(diff, eb_diff_lists[i].field);

		for (size_t k = 0; k < json_array_size(list); k++)
			print_item(eb_diff_lists[i].sign, json_array_get(list, k));
	}
	if (text)
		print_text(text);
	if (verdict)
		eb_print("%s", verdict);
}
