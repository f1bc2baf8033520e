/* users.h - who may use the server, by what its auth file says now. Safe from any thread.
 *
 * The file is read again when it has changed. Then its good lines apply, and no others: a file that
 * is missing, or that others can write, admits nobody.
 */
#pragma once
#include "server/auth_file.h"

struct eb_users;

/* At the start, a file that admits nobody is an error. */
int eb_users_load(const char *path, struct eb_users **out, struct eb_error *err);
void eb_users_free(struct eb_users *users);
EB_DEFINE_AUTO(struct eb_users, eb_users_free)

/* Appends the user's grants if the password is right. A right one is hashed only the first time. */
bool eb_users_check(struct eb_users *users, const char *user, const char *password,
		    struct eb_grants *grants);

/* A copy of the first namespace that any line names, or NULL. */
char *eb_users_first_namespace(struct eb_users *users);

/* With libcrypt's best method and a new salt. The caller frees *hash. */
int eb_password_hash(const char *password, char **hash, struct eb_error *err);
