/* A key file's text:
 *
 *   # Any line that starts with '#' is a comment.
 *   etcdblob-key-1:<the 32 bytes as 64 hexadecimal digits>
 *
 * Letter case and white space, line ends included, do not count. The label may be left out, so
 * the output of `openssl rand -hex 32` is a key file too. No message quotes the text.
 */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "chunk/crypto.h"

#define LABEL_STEM "etcdblob-key-"
#define LABEL LABEL_STEM "1:"

enum {
	DIGITS = 2 * EB_KEY_SIZE
};

void eb_master_key_format(const struct eb_master_key *key, struct eb_buf *text)
{
	text->size = 0;
	eb_buf_printf(text, "# etcdblob key %s. Keep a copy: without it the data is lost.\n" LABEL,
		      key->fingerprint);

	/* All the room at once, or growing would leave a copy of the key behind. */
	char *digits = (char *)eb_buf_reserve(text, DIGITS + sizeof("\n"));

	eb_hex_encode(key->secret, sizeof(key->secret), digits);
	digits[DIGITS] = '\n';
	text->size += DIGITS + 1;
}

/* Drops comments and white space, and lowers the case. */
static const char *squeeze(struct eb_buf *text)
{
	bool in_comment = false;
	size_t kept = 0;

	for (size_t i = 0; i < text->size; i++) {
		uint8_t byte = text->data[i];

		in_comment = byte == '#' || (in_comment && byte != '\n');
		if (!in_comment && !isspace(byte))
			text->data[kept++] = (uint8_t)tolower(byte);
	}
	text->size = kept;
	return eb_buf_text(text);
}

static bool has_newer_label(const char *text)
{
	if (strncmp(text, LABEL_STEM, strlen(LABEL_STEM)) != 0)
		return false;

	char *end = NULL;

	return strtol(text + strlen(LABEL_STEM), &end, 10) > 1 && *end == ':';
}

int eb_master_key_parse(struct eb_span text, struct eb_master_key **out, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf copy = { 0 };
	uint8_t secret[EB_KEY_SIZE];

	eb_buf_reserve(&copy, text.size + 1);
	eb_buf_append(&copy, text.data, text.size);

	if (eb_text_normalize(&copy, err) < 0)
		return eb_error_wrap(err, -EINVAL, "not a key file");

	const char *digits = squeeze(&copy);

	if (has_newer_label(digits))
		return eb_error_set(err, EB_E_TOO_NEW,
				    "this key file is from a newer release; upgrade etcdblob");
	if (strncmp(digits, LABEL, strlen(LABEL)) == 0)
		digits += strlen(LABEL);
	if (!eb_hex_decode(digits, secret, sizeof(secret)))
		return eb_error_advise(
			err, -EINVAL, EB_REMEDY_MAKE_KEY,
			"not a key file, which holds one key of %d hexadecimal digits", DIGITS);
	*out = eb_master_key_new(secret);
	explicit_bzero(secret, sizeof(secret));
	return 0;
}
