#include "base/socket.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

/* TCP_ESTABLISHED, which is in a header that clashes with the kernel's. */
#define STATE_ESTABLISHED 1

struct eb_socket_state eb_socket_state(int fd)
{
	struct tcp_info info = { 0 };

	(void)getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) });
	return (struct eb_socket_state){
		.sent = info.tcpi_bytes_acked,
		.received = info.tcpi_bytes_received,
		.backlog = info.tcpi_unacked > 0 || info.tcpi_notsent_bytes > 0,
		.open = info.tcpi_state == STATE_ESTABLISHED,
	};
}
