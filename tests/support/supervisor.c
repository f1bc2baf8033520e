#include "tests/support/supervisor.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/spawn.h"
#include "base/system.h"
#include "tests/support/support.h"

struct note {
	uint64_t id; /* a test that dies after ordering leaves its answer unread */
	size_t server;
	enum supervisor_order order;
	enum server_state state;
};

struct process {
	pid_t pid;
	enum server_state state;
};

static void signal_and_wait(struct process *process, int signal, enum server_state state)
{
	int status = 0;

	if (process->state == SERVER_DEAD || process->state == state)
		return;
	kill(process->pid, signal);
	if (state != SERVER_RUNNING)
		waitpid(process->pid, &status, state == SERVER_FROZEN ? WUNTRACED : 0);
	process->state = state == SERVER_FROZEN && !WIFSTOPPED(status) ? SERVER_DEAD : state;
}

static void obey(enum supervisor_order order, const struct eb_launch *server,
		 struct process *process)
{
	if (process->state != SERVER_DEAD && waitpid(process->pid, NULL, WNOHANG) == process->pid)
		process->state = SERVER_DEAD;
	if (order == SUPERVISOR_START || order == SUPERVISOR_KILL)
		signal_and_wait(process, SIGKILL, SERVER_DEAD);
	if (order == SUPERVISOR_FREEZE)
		signal_and_wait(process, SIGSTOP, SERVER_FROZEN);
	if (order == SUPERVISOR_THAW)
		signal_and_wait(process, SIGCONT, SERVER_RUNNING);
	if (order == SUPERVISOR_START && eb_process_start(server, &process->pid, NULL) == 0)
		process->state = SERVER_RUNNING;
}

/* Orders come, and answers go, by the socket that is its standard input. */
_Noreturn static void supervise(const struct eb_launch *servers, const char *folder)
{
	struct process processes[SUPERVISOR_MAX_SERVERS] = { 0 };
	struct note note;

	while (recv(STDIN_FILENO, &note, sizeof(note), 0) == sizeof(note) &&
	       note.order != SUPERVISOR_QUIT) {
		obey(note.order, &servers[note.server], &processes[note.server]);
		note.state = processes[note.server].state;
		send(STDIN_FILENO, &note, sizeof(note), MSG_NOSIGNAL);
	}
	for (size_t i = 0; i < EB_COUNT(processes); i++)
		signal_and_wait(&processes[i], SIGKILL, SERVER_DEAD);
	(void)eb_remove_tree(folder, NULL);

	/* Not exit(): the handlers, and a sanitizer's report on the heap, are the parent's. */
	(void)raise(SIGKILL);
	abort();
}

void supervisor_start(struct supervisor *supervisor, const struct eb_launch *servers,
		      const char *folder)
{
	int ends[2];

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
	/* Out of the way of the signals that end a test, and holding nothing of the test's open. */
	supervisor->pid = eb_fork(&(struct eb_spawn_options){
		.streams = { ends[1], -1, STDERR_FILENO }, .detached = true });
	if (supervisor->pid == 0)
		supervise(servers, folder);
	ck_assert_int_gt(supervisor->pid, 0);
	close(ends[1]);
	supervisor->socket = ends[0];
	pthread_mutex_init(&supervisor->lock, NULL);
}

enum server_state supervisor_order(struct supervisor *supervisor, enum supervisor_order order,
				   size_t server)
{
	struct note sent = { .id = eb_random_u64(), .server = server, .order = order };
	struct note answer = { .id = ~sent.id };
	EB_LOCK_SCOPE(&supervisor->lock);

	send(supervisor->socket, &sent, sizeof(sent), MSG_NOSIGNAL);
	while (answer.id != sent.id) {
		ssize_t size = recv(supervisor->socket, &answer, sizeof(answer), 0);

		if (size == 0 || (size < 0 && errno != EINTR))
			return SERVER_DEAD;
	}
	return answer.state;
}

void supervisor_stop(struct supervisor *supervisor)
{
	supervisor_order(supervisor, SUPERVISOR_QUIT, 0);
	close(supervisor->socket);
	eb_spawn_wait(supervisor->pid);
	pthread_mutex_destroy(&supervisor->lock);
}
