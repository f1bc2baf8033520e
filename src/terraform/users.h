/* users.h - who may use the HTTP backend: a file with lines of user:password[:namespaces]. */
#pragma once
#include "base/buf.h"
#include "base/memory.h"

struct eb_users;

enum eb_admission {
	EB_STRANGER,  /* no such user, or the wrong password */
	EB_FORBIDDEN, /* known, but not for this namespace */
	EB_ADMITTED,
};

/* A faulty line is -EINVAL with its number, but none of its text: that may be a password. */
int eb_users_parse(struct eb_span text, struct eb_users **out, struct eb_error *err);
int eb_users_load(const char *path, struct eb_users **out, struct eb_error *err);
void eb_users_free(struct eb_users *users);
EB_DEFINE_AUTO(struct eb_users, eb_users_free)

/* Safe from any thread. Takes the same time however near a wrong user or password is. If the
 * file has changed it is read again first; a faulty one is logged, and the old users stay. */
enum eb_admission eb_users_check(struct eb_users *users, const char *user, const char *password,
				 const char *namespace_name);

/* A copy of the first namespace that any line names, or NULL. */
char *eb_users_first_namespace(struct eb_users *users);
