/* exit_report.h - how `umount` waits for a mount's process, and hears how its work ended.
 *
 * The process listens on an abstract socket named for the mount's device, so it is found whoever
 * asks and wherever their state folder is. It reads nothing there. When its work is done it sends
 * each guest two counts, and the end of the stream then tells that it has exited.
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define EB_FAREWELL_GUESTS_MAX 64

struct eb_mount_report {
	unsigned rescued; /* drafts that were not published, over the mount's whole life, */
	unsigned lost;	  /* and those that could not be rescued either */
};

struct eb_farewell {
	dev_t device;
	int door; /* -1 while a process that had the device before us is still listening */
	int guests[EB_FAREWELL_GUESTS_MAX];
	size_t guest_count;
};

void eb_farewell_open(struct eb_farewell *farewell, dev_t device);

/* Call this now and then: it lets guests in, and forgets those who have left. */
void eb_farewell_mind(struct eb_farewell *farewell);

/* Once the device may be given to another mount. */
void eb_farewell_close_door(struct eb_farewell *farewell);

/* Leaves the guests' connections open until the process exits. */
void eb_farewell_send(struct eb_farewell *farewell, const struct eb_mount_report *report);

/* Before unmounting. Returns a descriptor, or -1 if no process of root's or of the mount's owner
 * is listening. */
int eb_farewell_attend(dev_t device, uid_t owner);

/* Waits for the process to exit. False if it did so without a report. */
bool eb_farewell_hear(int fd, struct eb_mount_report *report);
