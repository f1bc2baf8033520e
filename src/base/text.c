/* Numbers with units, and hexadecimal. Character encodings are in unicode.c. */
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/memory.h"

struct unit {
	const char *name;
	uint64_t factor;
};

#define BINARY(power) (UINT64_C(1) << (10 * (power)))

static const struct unit size_units[] = {
	{ "", 1 },
	{ "b", 1 },
	{ "k", BINARY(1) },
	{ "ki", BINARY(1) },
	{ "kib", BINARY(1) },
	{ "kb", 1000 },
	{ "m", BINARY(2) },
	{ "mi", BINARY(2) },
	{ "mib", BINARY(2) },
	{ "mb", 1000000 },
	{ "g", BINARY(3) },
	{ "gi", BINARY(3) },
	{ "gib", BINARY(3) },
	{ "gb", 1000000000 },
	{ "t", BINARY(4) },
	{ "ti", BINARY(4) },
	{ "tib", BINARY(4) },
	{ "tb", 1000000000000 },
};

/* From the largest down, as eb_text_duration() needs them. */
static const struct unit duration_units[] = {
	{ "d", 86400000 }, { "h", 3600000 }, { "m", 60000 }, { "s", 1000 }, { "ms", 1 },
};

static const char white_space[] = " \t\n\v\f\r";
static const char hex_digits[] = "0123456789abcdef";

struct eb_short_text eb_text_size(uint64_t bytes)
{
	static const char prefixes[] = "KMGTPE";
	struct eb_short_text out;
	double scaled = (double)bytes / 1024;
	size_t prefix = 0;

	for (; scaled >= 1023.95; prefix++) /* or it would round to "1024.0" */
		scaled /= 1024;
	if (bytes < 1024)
		(void)snprintf(out.text, sizeof(out.text), "%" PRIu64 " B", bytes);
	else
		(void)snprintf(out.text, sizeof(out.text), "%.1f %ciB", scaled, prefixes[prefix]);
	return out;
}

struct eb_short_text eb_text_duration(int64_t ms)
{
	struct eb_short_text out = { "0s" };
	uint64_t left = ms < 0 ? -(uint64_t)ms : (uint64_t)ms;
	size_t used = 0;

	if (ms < 0)
		out.text[used++] = '-';
	for (size_t i = 0; i < EB_COUNT(duration_units); i++) {
		const struct unit *unit = &duration_units[i];

		if (left >= unit->factor)
			used += (size_t)snprintf(out.text + used, sizeof(out.text) - used,
						 "%" PRIu64 "%s", left / unit->factor, unit->name);
		left %= unit->factor;
	}
	return out;
}

struct eb_short_text eb_text_time(int64_t wall_ns)
{
	struct eb_short_text out = { "" };
	time_t seconds = wall_ns / EB_NS_PER_SECOND - (wall_ns % EB_NS_PER_SECOND < 0);
	struct tm parts;

	if (gmtime_r(&seconds, &parts))
		(void)strftime(out.text, sizeof(out.text), "%Y-%m-%dT%H:%M:%SZ", &parts);
	return out;
}

static const char *skip_space(const char *text)
{
	return text + strspn(text, white_space);
}

/* Each take_ function moves *text past what it read. */
static bool take_digits(const char **text, uint64_t *value)
{
	const char *start = *text;

	for (*value = 0; isdigit((unsigned char)**text); (*text)++) {
		if (__builtin_mul_overflow(*value, 10, value) ||
		    __builtin_add_overflow(*value, **text - '0', value))
			return false;
	}
	return *text > start;
}

static const struct unit *take_unit(const char **text, const struct unit *units, size_t count)
{
	const char *name = skip_space(*text);
	size_t length = 0;

	while (isalpha((unsigned char)name[length]))
		length++;
	*text = skip_space(name + length);
	for (size_t i = 0; i < count; i++) {
		if (strlen(units[i].name) == length &&
		    strncasecmp(name, units[i].name, length) == 0)
			return &units[i];
	}
	return NULL;
}

/* A decimal number times its unit, rounded down. */
static bool take_amount(const char **text, const struct unit *units, size_t count, uint64_t *amount)
{
	uint64_t whole = 0;
	uint64_t part = 0;
	size_t places = 0;

	if (!take_digits(text, &whole))
		return false;

	const char *fraction = *text;

	if (**text == '.') {
		places = strspn(++fraction, "0123456789");
		if (places == 0)
			return false;
		*text = fraction + places;
	}

	const struct unit *unit = take_unit(text, units, count);

	if (!unit || (places > 0 && unit->factor == 1))
		return false;
	while (places > 0)
		part = (part + (uint64_t)(fraction[--places] - '0') * unit->factor) / 10;
	return !__builtin_mul_overflow(whole, unit->factor, amount) &&
	       !__builtin_add_overflow(*amount, part, amount);
}

int eb_parse_u64(const char *text, uint64_t *value, struct eb_error *err)
{
	const char *at = skip_space(text);
	uint64_t parsed = 0;

	if (!take_digits(&at, &parsed) || *skip_space(at))
		return eb_error_set(err, -EINVAL, "'%s' is not a whole number from 0 to %" PRIu64,
				    text, UINT64_MAX);
	*value = parsed;
	return 0;
}

int eb_parse_size(const char *text, uint64_t *bytes, struct eb_error *err)
{
	const char *at = skip_space(text);
	uint64_t parsed = 0;

	if (!take_amount(&at, size_units, EB_COUNT(size_units), &parsed) || *at)
		return eb_error_set(err, -EINVAL,
				    "'%s' is not a size; write one like 4096, 64MiB or 1.5G", text);
	*bytes = parsed;
	return 0;
}

int eb_parse_duration(const char *text, int64_t *ms, struct eb_error *err)
{
	const char *at = skip_space(text);
	int64_t total = 0;

	if (*at == '0' && !*skip_space(at + 1)) { /* the one duration that needs no unit */
		*ms = 0;
		return 0;
	}
	do {
		uint64_t amount = 0;

		if (!take_amount(&at, duration_units, EB_COUNT(duration_units), &amount) ||
		    __builtin_add_overflow(total, amount, &total))
			return eb_error_set(
				err, -EINVAL,
				"'%s' is not a duration; write one like 500ms, 30s, 1h30m or 7d",
				text);
	} while (*at);
	*ms = total;
	return 0;
}

int eb_parse_bool(const char *text, bool *value, struct eb_error *err)
{
	static const char *const words[] = { "false", "true", "no", "yes", "off", "on", "0", "1" };
	EB_AUTO_FREE char *copy = eb_strdup(text);
	const char *word = eb_trim(copy);

	for (size_t i = 0; i < EB_COUNT(words); i++) {
		if (strcasecmp(word, words[i]) == 0) {
			*value = i % 2 == 1;
			return 0;
		}
	}
	return eb_error_set(err, -EINVAL, "'%s' is neither true nor false", text);
}

void eb_hex_encode(const void *data, size_t size, char *out)
{
	const uint8_t *bytes = data;

	for (size_t i = 0; i < size; i++) {
		out[2 * i] = hex_digits[bytes[i] >> 4];
		out[2 * i + 1] = hex_digits[bytes[i] & 15];
	}
	out[2 * size] = '\0';
}

static int hex_value(char digit)
{
	return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

bool eb_hex_decode(const char *text, void *out, size_t size)
{
	uint8_t *bytes = out;

	if (strspn(text, hex_digits) != 2 * size || text[2 * size] != '\0')
		return false;
	for (size_t i = 0; i < size; i++)
		bytes[i] = (uint8_t)(hex_value(text[2 * i]) << 4 | hex_value(text[2 * i + 1]));
	return true;
}

bool eb_starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

char *eb_trim(char *text)
{
	const char *start = skip_space(text);
	size_t length = strlen(start);

	while (length > 0 && strchr(white_space, start[length - 1]))
		length--;
	memmove(text, start, length);
	text[length] = '\0';
	return text;
}

static bool parse_date(const char *text, time_t *seconds)
{
	static const char *const formats[] = { "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S",
					       "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M", "%Y-%m-%d" };
	struct tm parts = { 0 };
	const char *rest = NULL;

	for (size_t i = 0; !rest && i < EB_COUNT(formats); i++) {
		parts = (struct tm){ .tm_isdst = -1 };
		rest = strptime(text, formats[i], &parts);
	}
	if (rest && *rest == '.')
		rest += 1 + strspn(rest + 1, "0123456789");
	if (!rest)
		return false;

	const char *end = *rest ? strptime(rest, "%z", &parts) : rest;
	long offset = parts.tm_gmtoff;
	int day = parts.tm_mday;

	*seconds = *rest ? timegm(&parts) - offset : mktime(&parts);
	return end && !*end && parts.tm_mday == day; /* the 30th of February would move on */
}

int eb_parse_time(const char *text, int64_t now_ns, int64_t *wall_ns, struct eb_error *err)
{
	EB_AUTO_FREE char *copy = eb_trim(eb_strdup(text));
	char *ago = strcasestr(copy, " ago");
	time_t seconds = 0;
	int64_t age_ms = 0;

	if (ago && !ago[strlen(" ago")])
		*ago = '\0';
	if (eb_parse_duration(copy, &age_ms, NULL) == 0 && age_ms < now_ns / EB_NS_PER_MS) {
		*wall_ns = now_ns - age_ms * EB_NS_PER_MS;
		return 0;
	}
	for (char *letter = copy; *letter; letter++)
		*letter = (char)toupper((unsigned char)*letter);
	if (!parse_date(copy, &seconds) || seconds < 0 || seconds >= INT64_MAX / EB_NS_PER_SECOND)
		return eb_error_set(err, -EINVAL,
				    "'%s' is not a time; write 2026-03-01T14:05:09Z, '2026-03-01 "
				    "14:05' in local time, or an age such as 2h",
				    text);
	*wall_ns = (seconds + 1) * EB_NS_PER_SECOND - 1;
	return 0;
}
