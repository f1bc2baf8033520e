/* auth_file.h - the text of the server's auth file: lines of user:password[:grants]. No I/O. */
#pragma once
#include "server/grants.h"

#define EB_AUTH_FILE_MAX (4 * EB_MIB)

/* One line. */
struct eb_account {
	char *user;
	char *secret;
	bool hashed; /* the secret is a hash of crypt(3), and not the password itself */
	struct eb_grants grants;
};

struct eb_accounts {
	struct eb_account *items;
	size_t count;
};

/* Gives the good lines even if it fails. The error has the first faulty line's number, but none of
 * its text: that may be a password. */
int eb_accounts_parse(struct eb_span bytes, struct eb_accounts *accounts, struct eb_error *err);
void eb_accounts_clear(struct eb_accounts *accounts);

/* Checks that a line could hold these. NULL ends the grants. */
int eb_account_check(const char *user, const char *const *grants, struct eb_error *err);

struct eb_account_edit {
	const char *user;
	const char *hash;	   /* NULL: remove the user */
	const char *const *grants; /* with none, the user keeps theirs; a new one gets all */
};

/* Replaces the user's lines with one, and leaves all others as they are. Returns how many the user
 * had. */
int eb_auth_file_edit(struct eb_buf *text, const struct eb_account_edit *edit,
		      struct eb_error *err);
