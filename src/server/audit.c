#include "server/audit.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"

struct eb_audit {
	char *path; /* NULL: it cannot be rotated */
	pthread_mutex_t mutex;
	int fd;	      /* mutex */
	bool failing; /* mutex */
};

static int open_log(const char *path)
{
	return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0600);
}

int eb_audit_open(const char *path, struct eb_audit **out, struct eb_error *err)
{
	int standard = path && strcmp(path, "-") == 0 ? STDOUT_FILENO : STDERR_FILENO;
	bool is_file = path && standard == STDERR_FILENO;
	int fd = is_file ? open_log(path) : fcntl(standard, F_DUPFD_CLOEXEC, 0);

	if (fd < 0 && is_file)
		return eb_error_errno(err, "cannot write the audit log %s", path);
	*out = EB_NEW(struct eb_audit);
	(*out)->path = is_file && eb_file_can_reread(path) ? eb_strdup(path) : NULL;
	(*out)->fd = fd;
	pthread_mutex_init(&(*out)->mutex, NULL);
	return 0;
}

static void follow_rotation(struct eb_audit *audit)
{
	struct stat named;
	struct stat opened;

	if (!audit->path || (stat(audit->path, &named) == 0 && fstat(audit->fd, &opened) == 0 &&
			     named.st_ino == opened.st_ino))
		return;

	int fd = open_log(audit->path);

	if (fd >= 0) {
		close(audit->fd);
		audit->fd = fd;
	}
}

void eb_audit_write(struct eb_audit *audit, const json_t *record)
{
	EB_AUTO_FREE char *json = eb_json_dump(record, JSON_COMPACT);
	EB_AUTO_FREE char *line = eb_format("%s\n", json);
	EB_LOCK_SCOPE(&audit->mutex);

	follow_rotation(audit);

	int r = eb_write_all(audit->fd, line, strlen(line));

	/* To refuse the request would cost a run its state, so the line goes to the log instead. */
	if (r < 0 && !audit->failing)
		eb_log(EB_LOG_ERROR, "cannot write the audit log: %s", strerror(-r));
	if (r < 0)
		eb_log(EB_LOG_WARNING, "%s", json);
	audit->failing = r < 0;
}

void eb_audit_close(struct eb_audit *audit)
{
	if (!audit)
		return;
	eb_close_auto(&audit->fd);
	pthread_mutex_destroy(&audit->mutex);
	free(audit->path);
	free(audit);
}
