/* Of a file in SSL_CERT_FILE, only whole certificate blocks are passed on. */
#include <assert.h>
#include <string.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/text.h"
#include "etcd/roots.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char end[] = "-----END CERTIFICATE-----\n";
	EB_AUTO_CLOSE int fd = memfd_create("roots", MFD_CLOEXEC);
	EB_AUTO_FREE char *path = eb_format("/proc/self/fd/%d", fd);
	EB_CLEANUP(eb_buf_clear) struct eb_buf pem = { 0 };

	(void)eb_write_all(fd, data, size);
	setenv("SSL_CERT_FILE", path, 1);
	setenv("SSL_CERT_DIR", ":", 1); /* no folder, not even the system's */
	eb_roots_from_environment(&pem);
	if (pem.size > 1)
		assert(eb_starts_with(eb_buf_text(&pem), "-----BEGIN CERTIFICATE-----\n") &&
		       strcmp(eb_buf_text(&pem) + pem.size - strlen(end), end) == 0);
	return 0;
}
