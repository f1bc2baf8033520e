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

static void try_listening(struct eb_farewell *farewell)
{
	struct sockaddr_un address;
	socklen_t size = address_of(farewell->device, &address);
	int fd = new_socket();

	if (fd < 0)
		return;
	if (bind(fd, (struct sockaddr *)&address, size) == 0 &&
	    listen(fd, EB_FAREWELL_GUESTS_MAX) == 0)
		farewell->door = fd;
	else
		close(fd);
}

void eb_farewell_open(struct eb_farewell *farewell, dev_t device)
{
	*farewell = (struct eb_farewell){ .device = device, .door = -1 };
	try_listening(farewell);
}

void eb_farewell_mind(struct eb_farewell *farewell)
{
	size_t kept = 0;

	for (size_t i = 0; i < farewell->guest_count; i++) {
		struct pollfd guest = { .fd = farewell->guests[i] };

		if (poll(&guest, 1, 0) > 0)
			close(guest.fd);
		else
			farewell->guests[kept++] = guest.fd;
	}
	farewell->guest_count = kept;
	if (farewell->door < 0)
		try_listening(farewell);
	for (int fd; (fd = accept4(farewell->door, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
		if (farewell->guest_count < EB_FAREWELL_GUESTS_MAX &&
		    peer_is_root_or(fd, geteuid()))
			farewell->guests[farewell->guest_count++] = fd;
		else
			close(fd);
	}
}

void eb_farewell_close_door(struct eb_farewell *farewell)
{
	eb_farewell_mind(farewell);
	eb_close_auto(&farewell->door);
	farewell->door = -1;
}

void eb_farewell_send(struct eb_farewell *farewell, const struct eb_mount_report *report)
{
	for (size_t i = 0; i < farewell->guest_count; i++)
		(void)send(farewell->guests[i], report, sizeof(*report),
			   MSG_NOSIGNAL | MSG_DONTWAIT);
}

int eb_farewell_attend(dev_t device, uid_t owner)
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

bool eb_farewell_hear(int fd, struct eb_mount_report *report)
{
	bool heard = eb_read_all(fd, report, sizeof(*report)) == sizeof(*report);

	/* A later release may have more to say. */
	for (char rest[64]; eb_read_all(fd, rest, sizeof(rest)) > 0;)
		continue;
	return heard;
}
