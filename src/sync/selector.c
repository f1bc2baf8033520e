#include "sync/selector.h"

#include <errno.h>
#include <string.h>

#include "store/format/settings.h"

#define SPACES " \t\r\n"
#define WORD_ENDS SPACES "=!,()<>"

static const char *skip_spaces(const char **at)
{
	return *at += strspn(*at, SPACES);
}

static bool take(const char **at, const char *symbol)
{
	if (strncmp(skip_spaces(at), symbol, strlen(symbol)) != 0)
		return false;
	*at += strlen(symbol);
	return true;
}

/* It may be empty. The caller frees it. */
static char *take_word(const char **at)
{
	size_t size = strcspn(skip_spaces(at), WORD_ENDS);
	char *word = eb_format("%.*s", (int)size, *at);

	*at += size;
	return word;
}

static int expected(const char *what, const char *at, struct eb_error *err)
{
	if (!*skip_spaces(&at))
		return eb_error_set(err, -EINVAL, "expected %s at the end", what);
	return eb_error_set(err, -EINVAL, "expected %s before '%.40s'", what, at);
}

static int parse_value(const char **at, struct eb_requirement *requirement, struct eb_error *err)
{
	char *value = take_word(at);

	EB_PUSH(requirement->values, requirement->value_count, value);
	return eb_label_check(requirement->key, value, err);
}

static int parse_set(const char **at, struct eb_requirement *requirement, struct eb_error *err)
{
	if (!take(at, "("))
		return expected("'('", *at, err);
	if (*skip_spaces(at) == ')')
		return expected("a value", *at, err);
	do {
		int r = parse_value(at, requirement, err);

		if (r < 0)
			return r;
	} while (take(at, ","));
	return take(at, ")") ? 0 : expected("',' or ')'", *at, err);
}

static int parse_condition(const char **at, struct eb_requirement *requirement,
			   struct eb_error *err)
{
	requirement->negated = take(at, "!=");
	if (requirement->negated || take(at, "==") || take(at, "="))
		return parse_value(at, requirement, err);
	if (**at == '\0' || **at == ',')
		return 0;

	const char *start = *at;
	EB_AUTO_FREE char *word = take_word(at);

	requirement->negated = strcasecmp(word, "notin") == 0;
	if (!requirement->negated && strcasecmp(word, "in") != 0)
		return expected("=, ==, !=, in, notin or ','", start, err);
	return parse_set(at, requirement, err);
}

static int parse_requirement(const char **at, struct eb_requirement *requirement,
			     struct eb_error *err)
{
	requirement->negated = take(at, "!");
	requirement->key = take_word(at);
	if (!*requirement->key)
		return expected("a label's name", *at, err);

	int r = eb_label_check(requirement->key, NULL, err);

	return r < 0 || requirement->negated ? r : parse_condition(at, requirement, err);
}

static int parse_list(const char *at, struct eb_selector *selector, struct eb_error *err)
{
	if (strlen(at) > EB_SELECTOR_MAX)
		return eb_error_set(err, -EINVAL, "it is over %d bytes long", EB_SELECTOR_MAX);
	if (!*skip_spaces(&at))
		return 0;
	do {
		EB_PUSH(selector->items, selector->count, (struct eb_requirement){ 0 });

		int r = parse_requirement(&at, &selector->items[selector->count - 1], err);

		if (r < 0)
			return r;
	} while (take(&at, ","));
	return *at ? expected("','", at, err) : 0;
}

int eb_selector_parse(const char *text, struct eb_selector *selector, struct eb_error *err)
{
	*selector = (struct eb_selector){ 0 };

	int r = parse_list(text, selector, err);

	if (r == 0)
		return 0;
	eb_selector_clear(selector);
	return eb_error_wrap(err, r, "bad selector '%.80s'", text);
}

static bool has_label(const struct eb_requirement *requirement, const struct eb_pairs *labels)
{
	const struct eb_pair *label = eb_pairs_find(labels, requirement->key);

	for (size_t i = 0; label && i < requirement->value_count; i++)
		if (strcmp(requirement->values[i], (const char *)label->value) == 0)
			return true;
	return label && requirement->value_count == 0;
}

bool eb_selector_matches(const struct eb_selector *selector, const struct eb_pairs *labels)
{
	for (size_t i = 0; i < selector->count; i++)
		if (has_label(&selector->items[i], labels) == selector->items[i].negated)
			return false;
	return true;
}

void eb_selector_clear(struct eb_selector *selector)
{
	for (size_t i = 0; i < selector->count; i++) {
		for (size_t j = 0; j < selector->items[i].value_count; j++)
			free(selector->items[i].values[j]);
		free(selector->items[i].values);
		free(selector->items[i].key);
	}
	free(selector->items);
	*selector = (struct eb_selector){ 0 };
}
