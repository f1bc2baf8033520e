#include "bench/server.h"

#include <inttypes.h>
#include <signal.h>

#include "base/file.h"
#include "base/spawn.h"
#include "base/system.h"

static bool is_listening(void *port)
{
	EB_AUTO_CLOSE int fd = eb_dial_loopback(*(uint16_t *)port);

	return fd >= 0;
}

int eb_trial_serve(const struct eb_trial *trial, struct eb_trial_server *server,
		   struct eb_error *err)
{
	int r = eb_free_port(&server->port, err);

	server->password = eb_format("%016" PRIx64, eb_random_u64());
	server->address = eb_format("http://127.0.0.1:%u/%s/" EB_TRIAL_FILE, server->port,
				    trial->namespace_name);

	EB_AUTO_FREE char *listen = eb_format("127.0.0.1:%u", server->port);
	EB_AUTO_FREE char *users = eb_format("%s/users", trial->folder);
	EB_AUTO_FREE char *line =
		eb_format(EB_BENCH_USER ":%s:%s\n", server->password, trial->namespace_name);

	if (r == 0)
		r = eb_file_replace(users, eb_span_text(line), 0600, err);
	if (r == 0)
		r = eb_child_exec(&server->process,
				  EB_WORDS(trial->round->program, "serve", "--auth-file", users,
					   "--listen", listen),
				  trial->environment, err);
	if (r == 0)
		r = eb_child_await(&server->process, is_listening, &server->port,
				   trial->round->options->ctx, err);
	return r < 0 ? eb_error_wrap(err, r, "cannot serve") : 0;
}

void eb_trial_server_stop(struct eb_trial_server *server)
{
	eb_child_stop(&server->process, SIGTERM);
	free(server->address);
	free(server->password);
	*server = (struct eb_trial_server){ 0 };
}
