#include "bench/postgres.h"

#include <errno.h>
#include <glob.h>
#include <grp.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/spawn.h"
#include "base/system.h"

enum {
	NOBODY = 65534
};

/* Debian keeps the server's programs off the PATH. The caller frees the result. */
static char *find_tool(const char *name)
{
	EB_AUTO_FREE char *pattern = eb_format("/usr/lib/postgresql/*/bin/%s", name);
	glob_t found = { 0 };
	char *path = glob(pattern, 0, NULL, &found) == 0
			     ? eb_strdup(found.gl_pathv[found.gl_pathc - 1])
			     : eb_find_program(name);

	globfree(&found);
	return path;
}

bool eb_postgres_installed(void)
{
	EB_AUTO_FREE char *path = find_tool("postgres");

	return path != NULL;
}

struct command {
	const char *folder;
	const char *const *words;
};

/* PostgreSQL does not run as root. */
static int run_tool(void *argument, struct eb_error *err)
{
	const struct command *command = argument;
	EB_AUTO_FREE char *path = find_tool(command->words[0]);
	EB_AUTO_FREE const char **words = NULL;
	size_t count = 0;

	if (!path)
		return eb_error_set(err, -EIO, "PostgreSQL's %s is not installed",
				    command->words[0]);
	if (geteuid() == 0 && (setgroups(0, NULL) < 0 || setgid(NOBODY) < 0 || setuid(NOBODY) < 0))
		return eb_error_errno(err, "cannot become the user nobody");
	if (chdir(command->folder) < 0)
		return eb_error_set(err, -EINVAL,
				    "PostgreSQL's user cannot reach %s; choose another --folder",
				    command->folder);
	(void)prctl(PR_SET_PDEATHSIG, SIGQUIT); /* a change of user clears it */
	EB_PUSH(words, count, path);		/* from which it finds its own files */
	while (words[count - 1])
		EB_PUSH(words, count, command->words[count]);
	execve(path, (char *const *)words, (char *[]){ "LC_ALL=C", NULL });
	return eb_error_errno(err, "cannot run %s", path);
}

static int initialize(const struct eb_round *round, struct eb_postgres *postgres,
		      const char *password, struct eb_error *err)
{
	/* Beside the benchmark's own folder, which only we may enter. */
	EB_AUTO_FREE char *folder = eb_format("%s-postgres-XXXXXX", round->folder);

	if (!mkdtemp(folder))
		return eb_error_errno(err, "cannot make %s", folder);
	postgres->folder = EB_TAKE(folder);

	EB_AUTO_FREE char *file = eb_format("%s/password", postgres->folder);
	struct command command = { postgres->folder,
				   EB_WORDS("initdb", "--pgdata=data", "--username=bench",
					    "--pwfile=password", "--auth=scram-sha-256",
					    "--encoding=UTF8", "--no-sync") };
	int r = eb_file_replace(file, eb_span_text(password), 0600, err);

	if (r == 0 && geteuid() == 0 &&
	    (chown(file, NOBODY, NOBODY) < 0 || chown(postgres->folder, NOBODY, NOBODY) < 0))
		r = eb_error_errno(err, "cannot give %s to the user nobody", postgres->folder);
	return r < 0 ? r
		     : eb_child_call(run_tool, &command, sizeof(command), round->options->ctx, NULL,
				     err);
}

/* It listens before it takes logins. As pg_ctl does, we go by its own word. */
static bool is_ready(void *folder)
{
	EB_AUTO_FREE char *path = eb_format("%s/data/postmaster.pid", (const char *)folder);
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };

	return eb_file_read(path, EB_MIB, &text, NULL) == 0 &&
	       strstr(eb_buf_text(&text), "\nready");
}

int eb_postgres_start(const struct eb_round *round, struct eb_postgres *postgres,
		      struct eb_error *err)
{
	EB_AUTO_FREE char *password = eb_format("%016" PRIx64, eb_random_u64());
	uint16_t port = 0;
	int r = initialize(round, postgres, password, err);

	if (r == 0)
		r = eb_free_port(&port, err);

	EB_AUTO_FREE char *number = eb_format("%u", port);
	struct command command = { postgres->folder,
				   EB_WORDS("postgres", "-D", "data", "-h", "127.0.0.1", "-p",
					    number, "-k", "") };

	if (r == 0)
		r = eb_child_start(&postgres->process, run_tool, &command, sizeof(command), err);
	if (r == 0)
		r = eb_child_await(&postgres->process, is_ready, postgres->folder,
				   round->options->ctx, err);
	if (r == 0)
		r = eb_link_start(&postgres->link, round->link, &port, 1, err);
	postgres->url = eb_format("postgres://bench:%s@127.0.0.1:%u/postgres?sslmode=disable",
				  password, postgres->link.ports[0]);
	return r < 0 ? eb_error_wrap(err, r, "cannot start PostgreSQL") : 0;
}

void eb_postgres_stop(struct eb_postgres *postgres)
{
	eb_link_stop(&postgres->link);
	eb_child_stop(&postgres->process, SIGQUIT);
	if (postgres->folder)
		(void)eb_remove_tree(postgres->folder, NULL);
	free(postgres->folder);
	free(postgres->url);
	*postgres = (struct eb_postgres){ 0 };
}
