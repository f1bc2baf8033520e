#include "store/format/settings.h"

#include <errno.h>
#include <string.h>

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define LABEL_WORD_MAX 63
#define LABEL_DOMAIN_MAX 253

struct eb_settings eb_settings_default(void)
{
	return (struct eb_settings){
		.format = EB_FORMAT,
		.codec = EB_CODEC_ZSTD,
		.keep = EB_DEFAULT_KEEP,
		.keep_for_ms = EB_DEFAULT_KEEP_FOR_MS,
		.keep_removed_ms = EB_DEFAULT_KEEP_REMOVED_MS,
	};
}

void eb_settings_copy(struct eb_settings *to, const struct eb_settings *from)
{
	*to = *from;
	eb_pairs_copy(&to->labels, &from->labels);
	to->wrapped_key = (struct eb_buf){ 0 };
	eb_buf_append(&to->wrapped_key, from->wrapped_key.data, from->wrapped_key.size);
}

void eb_settings_clear(struct eb_settings *settings)
{
	eb_pairs_clear(&settings->labels);
	eb_buf_clear(&settings->wrapped_key);
	*settings = (struct eb_settings){ 0 };
}

int64_t eb_settings_shortest_period_ms(const struct eb_settings *settings)
{
	return settings->keep_exactly ? settings->keep_removed_ms
				      : EB_MIN(settings->keep_removed_ms, settings->keep_for_ms);
}

static bool is_letter_or_digit(char c)
{
	return c != '\0' && strchr(LETTERS_AND_DIGITS, c);
}

int eb_namespace_check_name(const char *name, struct eb_error *err)
{
	size_t size = strlen(name);

	if (size <= EB_NAMESPACE_MAX && is_letter_or_digit(name[0]) &&
	    strspn(name, LETTERS_AND_DIGITS "._-") == size)
		return 0;
	return eb_error_set(
		err, -EINVAL,
		"'%.80s' cannot name a namespace; use 1 to %d letters, digits, '.', '_' "
		"and '-', starting with a letter or digit",
		name, EB_NAMESPACE_MAX);
}

static bool is_label_part(const char *text, size_t size, size_t limit, const char *allowed)
{
	return size > 0 && size <= limit && strspn(text, allowed) >= size &&
	       is_letter_or_digit(text[0]) && is_letter_or_digit(text[size - 1]);
}

static bool is_label_word(const char *text)
{
	return is_label_part(text, strlen(text), LABEL_WORD_MAX, LETTERS_AND_DIGITS "._-");
}

int eb_label_check(const char *name, const char *value, struct eb_error *err)
{
	const char *slash = strchr(name, '/');

	if (!is_label_word(slash ? slash + 1 : name) ||
	    (slash && !is_label_part(name, (size_t)(slash - name), LABEL_DOMAIN_MAX,
				     "abcdefghijklmnopqrstuvwxyz0123456789.-")))
		return eb_error_set(
			err, -EINVAL,
			"'%.80s' cannot name a label; use [domain/]name, with up to %d "
			"letters, digits, '.', '_' and '-' in the name, and a letter or "
			"digit at each end",
			name, LABEL_WORD_MAX);
	if (value && value[0] && !is_label_word(value))
		return eb_error_set(err, -EINVAL,
				    "'%.80s' cannot be a label's value; use up to %d letters, "
				    "digits, '.', '_' and '-', with a letter or digit at each end",
				    value, LABEL_WORD_MAX);
	return 0;
}

int eb_settings_check(const struct eb_settings *settings, struct eb_error *err)
{
	if (settings->keep == 0 || settings->keep > EB_KEEP_MAX)
		return eb_error_set(err, -EINVAL, "a namespace can keep 1 to %d generations",
				    EB_KEEP_MAX);
	if (EB_MIN(settings->keep_for_ms, settings->keep_removed_ms) < 0 ||
	    EB_MAX(settings->keep_for_ms, settings->keep_removed_ms) > EB_PERIOD_MAX_MS)
		return eb_error_set(err, -EINVAL, "history can be kept for up to 100 years");
	if (settings->labels.count > EB_PAIRS_MAX)
		return eb_error_set(err, -EINVAL, "a namespace can have up to %d labels",
				    EB_PAIRS_MAX);
	for (size_t i = 0; i < settings->labels.count; i++) {
		const struct eb_pair *label = &settings->labels.items[i];
		int r = eb_label_check(label->name, (const char *)label->value, err);

		if (r < 0)
			return r;
	}
	return 0;
}
