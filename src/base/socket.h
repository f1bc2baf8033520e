/* socket.h - what the kernel knows of a TCP connection. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* All zeros for any other descriptor. */
struct eb_socket_state {
	uint64_t sent; /* and acknowledged */
	uint64_t received;
	bool backlog; /* some of what we wrote is not acknowledged */
	bool open;    /* both ways */
};

struct eb_socket_state eb_socket_state(int fd);
