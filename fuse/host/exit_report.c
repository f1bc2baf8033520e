#include "fuse/host/exit_report.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/file.h"

static socklen_t address_of(dev_t device, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };

	int size = snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
			    "etcdblob/mount/%u:%u", major(device), minor(device));

	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)size);
}

static int new_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static bool peer_is_root_or(int fd, uid_t uid)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
	       (peer.uid == 0 || peer.uid == uid);
}

static void try_listening(struct eb_exit_report *exit_report)
{
	struct sockaddr_un address;
	socklen_t size = address_of(exit_report->device, &address);
	int fd = new_socket();

	if (fd < 0)
		return;
	if (bind(fd, (struct sockaddr *)&address, size) == 0 &&
	    listen(fd, EB_EXIT_REPORT_CLIENTS_MAX) == 0)
		exit_report->listen_fd = fd;
	else
		close(fd);
}

void eb_exit_report_open(struct eb_exit_report *exit_report, dev_t device)
{
	*exit_report = (struct eb_exit_report){ .device = device, .listen_fd = -1 };
	try_listening(exit_report);
}

void eb_exit_report_poll(struct eb_exit_report *exit_report)
{
	size_t kept = 0;

	for (size_t i = 0; i < exit_report->client_count; i++) {
		struct pollfd client = { .fd = exit_report->clients[i] };

		if (poll(&client, 1, 0) > 0)
			close(client.fd);
		else
			exit_report->clients[kept++] = client.fd;
	}
	exit_report->client_count = kept;
	if (exit_report->listen_fd < 0)
		try_listening(exit_report);
	for (int fd; (fd = accept4(exit_report->listen_fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
		if (exit_report->client_count < EB_EXIT_REPORT_CLIENTS_MAX &&
		    peer_is_root_or(fd, geteuid()))
			exit_report->clients[exit_report->client_count++] = fd;
		else
			close(fd);
	}
}

void eb_exit_report_stop_listening(struct eb_exit_report *exit_report)
{
	eb_exit_report_poll(exit_report);
	eb_close_auto(&exit_report->listen_fd);
	exit_report->listen_fd = -1;
}

void eb_exit_report_send(struct eb_exit_report *exit_report, const struct eb_mount_report *report)
{
	for (size_t i = 0; i < exit_report->client_count; i++)
		(void)send(exit_report->clients[i], report, sizeof(*report),
			   MSG_NOSIGNAL | MSG_DONTWAIT);
}

int eb_exit_report_connect(dev_t device, uid_t owner)
{
	struct sockaddr_un address;
	socklen_t size = address_of(device, &address);
	int fd = new_socket();

	if (fd >= 0 && connect(fd, (struct sockaddr *)&address, size) == 0 &&
	    peer_is_root_or(fd, owner) && fcntl(fd, F_SETFL, 0) == 0)
		return fd;
	eb_close_auto(&fd);
	return -1;
}

bool eb_exit_report_wait(int fd, struct eb_mount_report *report)
{
	bool heard = eb_read_all(fd, report, sizeof(*report)) == sizeof(*report);

	/* A later release may have more to say. */
	for (char rest[64]; eb_read_all(fd, rest, sizeof(rest)) > 0;)
		continue;
	return heard;
}
