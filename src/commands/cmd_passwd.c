#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/cli.h"
#include "commands/output_file.h"
#include "etcd/credentials.h"
#include "server/users.h"

#define INPUT_MAX (4 * EB_KIB)

static int ask_twice(const char *user, struct eb_buf *password, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf again = { 0 };
	EB_AUTO_FREE char *question = eb_format("New password for %s", user);
	int r = eb_prompt_password(question, password, err);

	if (r == -ENOTTY)
		return eb_error_set(err, -EINVAL,
				    "there is no terminal to ask on; pipe the password in");
	if (r == 0)
		r = eb_prompt_password("Once more", &again, err);
	if (r == 0 && !eb_span_equal(eb_buf_span(password), eb_buf_span(&again)))
		return eb_error_set(err, -EINVAL, "the passwords differ; nothing was changed");
	return r;
}

static int read_input(struct eb_buf *text, struct eb_error *err)
{
	ssize_t size = eb_read_all(STDIN_FILENO, eb_buf_reset(text, INPUT_MAX + 1), INPUT_MAX);

	if (size < 0)
		return eb_error_set(err, (int)size, "cannot read the password: %s",
				    strerror((int)-size));
	text->size = (size_t)size;
	return 0;
}

static int hash_new_password(const char *user, char **hash, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };
	char *password = NULL;
	int r = isatty(STDIN_FILENO) ? ask_twice(user, &text, err) : read_input(&text, err);

	if (r == 0)
		r = eb_password_take(&text, "the input, which should have the password,", &password,
				     err);
	if (r == 0)
		r = eb_password_hash(password, hash, err);
	eb_secret_set(&password, NULL);
	return r;
}

/* Returns how many lines the user had. */
static int edit_file(const char *path, const struct eb_account_edit *edit, struct eb_error *err)
{
	EB_CLEANUP(eb_destination_discard) struct eb_destination destination = { 0 };
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };
	EB_AUTO_FREE char *copy = eb_strdup(path);
	EB_AUTO_CLOSE int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	/* Or of two edits at once, one could bring back a user whom the other removed. */
	if (folder >= 0)
		(void)flock(folder, LOCK_EX);

	int r = eb_file_read(path, EB_AUTH_FILE_MAX, &text, err);
	int found = r == 0 || r == -ENOENT ? eb_auth_file_edit(&text, edit, err) : r;

	if (found == 0 && !edit->hash)
		return eb_error_set(err, -ENOENT, "%s has no user '%s'", path, edit->user);
	r = found < 0 ? found : eb_destination_open(&destination, path, 0, err);
	if (r == 0)
		r = eb_destination_write(eb_buf_span(&text), &destination, err);
	if (r == 0)
		r = eb_destination_commit(&destination, err);
	return r < 0 ? r : found;
}

static int run_passwd(struct eb_cli *cli, struct eb_error *err)
{
	EB_AUTO_FREE const char **grants = NULL;
	EB_AUTO_FREE char *hash = NULL;
	const char *user = eb_cli_argument(cli, 1);
	size_t count = 0;

	do {
		const char *grant = eb_cli_value_at(cli, "grant", count);

		EB_PUSH(grants, count, grant);
	} while (grants[count - 1]);

	int r = eb_account_check(user, grants, err);

	if (r == 0 && grants[0] && eb_cli_has(cli, "delete"))
		r = eb_error_set(err, -EINVAL, "--delete does not go with --grant");
	if (r == 0 && !eb_cli_has(cli, "delete"))
		r = hash_new_password(user, &hash, err);
	if (r == 0)
		r = edit_file(eb_cli_argument(cli, 0),
			      &(struct eb_account_edit){ user, hash, grants }, err);
	if (r == 0 && !grants[0])
		eb_remark("%s may use every namespace; --grant limits that.", user);
	return EB_MIN(r, 0);
}

const struct eb_command eb_cmd_passwd[] = {
	{
		.name = "passwd",
		.summary = "Set the password and grants of a user of serve",
		.description =
			"Reads a password from the terminal or standard input, and writes its hash "
			"to "
			"FILE, which is made if it is missing. A running server uses it at once.\n"
			"A grant is NAMESPACE, NAMESPACE/DIR/ or *, with =ro after it for "
			"read-only. The "
			"longest that covers a path decides. With no --grant, a user keeps their "
			"grants, "
			"and a new one may use everything.",
		.arguments = EB_ARGUMENTS({ "FILE", "The server's --auth-file", EB_LOCAL_FILE },
					  { "USER", "The user's name", EB_PLAIN }),
		.options = EB_OPTIONS({ "grant", 0, "GRANT", "What the user may use", EB_REPEATS },
				      { "delete", 0, NULL, "Remove the user", EB_PLAIN }),
		.examples = EB_EXAMPLES(
			{ "passwd users ann --grant default/prod/=ro --grant default/dev/",
			  "Let Ann plan in prod, and apply in dev" }),
		.run = run_passwd,
	},
	{ 0 },
};
