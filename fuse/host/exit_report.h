/* exit_report.h - how `umount` waits for a mount's process, and hears how its work ended.
 *
 * The process listens on an abstract socket named for the mount's device, so it is found whoever
 * asks and wherever their state folder is. It reads nothing there. When its work is done it sends
 * each client two counts, and the end of the stream then tells that it has exited.
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define EB_EXIT_REPORT_CLIENTS_MAX 64

struct eb_mount_report {
	unsigned rescued; /* drafts that were not published, over the mount's whole life, */
	unsigned lost;	  /* and those that could not be rescued either */
};

struct eb_exit_report {
	dev_t device;
	int listen_fd; /* -1 while a process that had the device before us is still listening */
	int clients[EB_EXIT_REPORT_CLIENTS_MAX];
	size_t client_count;
};

void eb_exit_report_open(struct eb_exit_report *exit_report, dev_t device);

/* Call this now and then: it lets clients in, and forgets those who have left. */
void eb_exit_report_poll(struct eb_exit_report *exit_report);

/* Once the device may be given to another mount. */
void eb_exit_report_stop_listening(struct eb_exit_report *exit_report);

/* Leaves the clients' connections open until the process exits. */
void eb_exit_report_send(struct eb_exit_report *exit_report, const struct eb_mount_report *report);

/* Before unmounting. Returns a descriptor, or -1 if no process of root's or of the mount's owner
 * is listening. */
int eb_exit_report_connect(dev_t device, uid_t owner);

/* Waits for the process to exit. False if it did so without a report. */
bool eb_exit_report_wait(int fd, struct eb_mount_report *report);
