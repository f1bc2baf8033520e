#include "server/auth_file.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "server/address.h"

#define BLANKS " \t"
#define SEPARATORS ",;\"'" BLANKS

static void account_clear(struct eb_account *account)
{
	free(account->user);
	eb_secret_set(&account->secret, NULL);
	eb_grants_clear(&account->grants);
}

void eb_accounts_clear(struct eb_accounts *accounts)
{
	for (size_t i = 0; i < accounts->count; i++)
		account_clear(&accounts->items[i]);
	free(accounts->items);
	*accounts = (struct eb_accounts){ 0 };
}

/* Cuts the next field off *rest, which becomes NULL after the last. Quotes keep colons and spaces;
 * one that nothing closes at the field's end is an ordinary character. */
static char *next_field(char **rest)
{
	char *field = *rest + strspn(*rest, BLANKS);
	char quote = field[0];

	for (char *end = quote == '"' || quote == '\'' ? strchr(field + 1, quote) : NULL; end;
	     end = strchr(end + 1, quote)) {
		char *after = end + 1 + strspn(end + 1, BLANKS);

		if (*after == ':' || *after == '\0') {
			*rest = *after ? after + 1 : NULL;
			*end = '\0';
			return field + 1;
		}
	}
	return eb_trim(strsep(rest, ":"));
}

static const char *parse_grants(char *list, struct eb_grants *grants)
{
	char *rest = NULL;

	for (char *text = strtok_r(list, SEPARATORS, &rest); text && text[0] != '#';
	     text = strtok_r(NULL, SEPARATORS, &rest))
		if (strchr(text, ':') || !eb_url_decode(text) || !eb_grants_add(grants, text))
			return "what follows the second colon is not a list of grants such as "
			       "NAMESPACE "
			       "or NAMESPACE/DIR/=ro; put a password that has a colon in quotes";
	return grants->count
		       ? NULL
		       : "no namespace follows the second colon; name some, or write * for all";
}

static bool starts_with_any(const char *text, const char *const *starts)
{
	while (*starts && !eb_starts_with(text, *starts))
		starts++;
	return *starts != NULL;
}

/* Returns what is wrong with the line, or NULL. */
static const char *parse_line(char *line, struct eb_account *account)
{
	static const char *const hashes[] = { "$y$",  "$gy$", "$7$", "$2a$", "$2b$",
					      "$2y$", "$5$",  "$6$", NULL };
	static const char *const weak_hashes[] = { "$apr1$", "$1$", "{SHA}", NULL };
	const char *user = next_field(&line);
	bool quoted = line && strspn(line + strspn(line, BLANKS), "\"'") > 0;
	const char *password = line ? next_field(&line) : "";

	account->user = eb_strdup(user);
	if (!user[0] || !password[0] || strchr(user, ':'))
		return "write user:password or user:password:grants";
	if (!quoted && (strstr(password, " #") || strstr(password, "\t#")))
		return "a # follows the password; put the password in quotes if that is part of "
		       "it, "
		       "or the comment on a line of its own";
	if (!eb_utf8_valid(eb_span_text(user)) || !eb_utf8_valid(eb_span_text(password)))
		return "it is not UTF-8, so no client could match it; save the file as UTF-8";
	if (!quoted && starts_with_any(password, weak_hashes))
		return "its hash is MD5 or SHA-1; set the password again with 'etcdblob passwd' or "
		       "'htpasswd -B'";
	account->secret = eb_strdup(password);
	account->hashed = !quoted && starts_with_any(password, hashes);
	return parse_grants(line ? line : (char[]){ "*" }, &account->grants);
}

static bool is_blank(const char *trimmed)
{
	return trimmed[0] == '\0' || trimmed[0] == '#';
}

int eb_accounts_parse(struct eb_span bytes, struct eb_accounts *accounts, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };

	eb_buf_reserve(&text, bytes.size + 1);
	eb_buf_append(&text, bytes.data, bytes.size);

	int r = eb_text_normalize(&text, err);
	char *rest = r == 0 ? (char *)eb_buf_text(&text) : NULL;

	*accounts = (struct eb_accounts){ 0 };
	for (size_t number = 1; rest; number++) {
		char *line = eb_trim(strsep(&rest, "\n"));
		struct eb_account account = { 0 };

		if (is_blank(line))
			continue;

		const char *fault = parse_line(line, &account);

		if (fault)
			account_clear(&account);
		else
			EB_PUSH(accounts->items, accounts->count, account);
		if (fault && r == 0)
			r = eb_error_set(err, -EINVAL, "line %zu: %s", number, fault);
	}
	return r;
}

int eb_account_check(const char *user, const char *const *grants, struct eb_error *err)
{
	EB_CLEANUP(eb_grants_clear) struct eb_grants parsed = { 0 };
	EB_AUTO_FREE char *shown = eb_trim(eb_escape(user));

	if (!*user || strcmp(shown, user) != 0 || strchr(user, ':') || strchr("#\"'", user[0]))
		return eb_error_set(
			err, -EINVAL,
			"'%s' cannot be a user's name; use printable characters other than "
			"':', and do not start with '#', a quote or a space",
			user);
	for (; *grants; grants++)
		if (!eb_grants_add(&parsed, *grants))
			return eb_error_set(
				err, -EINVAL,
				"'%s' is not a grant; write NAMESPACE, NAMESPACE/DIR/ with its "
				"last slash, or *, and add =ro for read-only",
				*grants);
	return 0;
}

static void append_grant(struct eb_buf *list, const char *grant)
{
	eb_buf_printf(list, "%s", list->size ? "," : ":");
	for (const unsigned char *at = (const unsigned char *)grant; *at; at++)
		if (isalnum(*at) || strchr("/._-=*@+", *at))
			eb_buf_append(list, at, 1);
		else
			eb_buf_printf(list, "%%%02X", *at);
}

static void append_grants(struct eb_buf *list, const struct eb_grants *grants)
{
	for (size_t i = 0; i < grants->count; i++) {
		const struct eb_grant *grant = &grants->items[i];
		EB_AUTO_FREE char *text = eb_format("%s%s", *grant->prefix ? grant->prefix : "*",
						    grant->read_only ? "=ro" : "");

		append_grant(list, text);
	}
}

/* Returns 1 if the line is the user's, and then adds its grants to `kept`, unless that is NULL. */
static int take_line(const char *line, const char *user, struct eb_buf *kept, struct eb_error *err)
{
	EB_CLEANUP(account_clear) struct eb_account account = { 0 };
	char *copy = eb_trim(eb_strdup(line));
	const char *fault = is_blank(copy) ? NULL : parse_line(copy, &account);

	explicit_bzero(copy, strlen(line));
	free(copy);
	if (!account.user || strcmp(account.user, user) != 0)
		return 0;
	if (kept && fault)
		return eb_error_set(
			err, -EINVAL,
			"the user's line is faulty, so its grants cannot be kept; give --grant");
	if (kept)
		append_grants(kept, &account.grants);
	return 1;
}

int eb_auth_file_edit(struct eb_buf *text, const struct eb_account_edit *edit, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf edited = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf grants = { 0 };
	bool keeps_grants = edit->hash && !edit->grants[0];
	int r = eb_text_normalize(text, err);
	int found = 0;

	for (char *rest = (char *)eb_buf_text(text); r >= 0 && rest && *rest;) {
		const char *line = strsep(&rest, "\n");

		r = take_line(line, edit->user, keeps_grants ? &grants : NULL, err);
		found += r > 0;
		if (r == 0)
			eb_buf_printf(&edited, "%s\n", line);
	}
	if (r < 0)
		return r;
	for (const char *const *grant = edit->grants; *grant; grant++)
		append_grant(&grants, *grant);
	if (edit->hash)
		eb_buf_printf(&edited, "%s:%s%s\n", edit->user, edit->hash, eb_buf_text(&grants));
	text->size = 0;
	eb_buf_append(text, edited.data, edited.size);
	return found;
}
