#include "tests/support/supervisor.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/system.h"
#include "tests/support/support.h"

#define ORDERS_FD 3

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

static char **environment_without_etcd(void)
{
	char **kept = NULL;
	size_t count = 0;

	for (char **entry = environ; *entry; entry++)
		if (strncmp(*entry, "ETCD_", 5) != 0 && strncmp(*entry, "ETCDCTL_", 8) != 0 &&
		    !strcasestr(*entry, "_proxy="))
			EB_PUSH(kept, count, *entry);
	EB_PUSH(kept, count, NULL);
	return kept;
}

pid_t spawn_logged(char *const *argv, const char *log)
{
	EB_AUTO_CLOSE int output = open(log, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	EB_AUTO_FREE char **environment = environment_without_etcd();
	pid_t parent = getpid();
	pid_t pid = fork();

	if (pid != 0)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(output, STDOUT_FILENO);
	dup2(output, STDERR_FILENO);
	closefrom(STDERR_FILENO + 1);
	if (getppid() == parent)
		execvpe(argv[0], argv, environment);
	perror(argv[0]);
	_exit(127);
}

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

static void obey(enum supervisor_order order, const struct supervised *server,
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
	if (order == SUPERVISOR_START) {
		process->pid = spawn_logged(server->argv, server->log);
		process->state = process->pid > 0 ? SERVER_RUNNING : SERVER_DEAD;
	}
}

_Noreturn static void supervise(int socket, const struct supervised *servers, const char *folder)
{
	struct process processes[SUPERVISOR_MAX_SERVERS] = { 0 };
	struct note note;

	/* Out of the way of the signals that end a test, and holding nothing of the test's open. */
	setsid();
	dup2(socket, ORDERS_FD);
	closefrom(ORDERS_FD + 1);
	while (recv(ORDERS_FD, &note, sizeof(note), 0) == sizeof(note) &&
	       note.order != SUPERVISOR_QUIT) {
		obey(note.order, &servers[note.server], &processes[note.server]);
		note.state = processes[note.server].state;
		send(ORDERS_FD, &note, sizeof(note), MSG_NOSIGNAL);
	}
	for (size_t i = 0; i < EB_COUNT(processes); i++)
		signal_and_wait(&processes[i], SIGKILL, SERVER_DEAD);
	(void)eb_remove_tree(folder, NULL);

	/* Not exit(): the handlers, and a sanitizer's report on the heap, are the parent's. */
	(void)raise(SIGKILL);
	abort();
}

void supervisor_start(struct supervisor *supervisor, const struct supervised *servers,
		      const char *folder)
{
	int ends[2];

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
	supervisor->pid = fork();
	if (supervisor->pid == 0) {
		close(ends[0]);
		supervise(ends[1], servers, folder);
	}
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
	EB_GUARD(&supervisor->lock);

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
	waitpid(supervisor->pid, NULL, 0);
	pthread_mutex_destroy(&supervisor->lock);
}
