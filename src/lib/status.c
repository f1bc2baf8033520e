/* status.c - the library's stable codes, and its messages. */
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "lib/internal.h"

static const struct {
	enum eb_blob_status status;
	const char *text;
	int causes[4]; /* errno values */
} statuses[] = {
	{ EB_BLOB_OK, "done", { 0 } },
	{ EB_BLOB_FAILED, "failed", { 0 } },
	{ EB_BLOB_INVALID, "invalid argument", { EINVAL, ENAMETOOLONG } },
	{ EB_BLOB_NOT_FOUND, "not found", { ENOENT } },
	{ EB_BLOB_CONFLICT, "conflict", { ESTALE, EEXIST, ENOTEMPTY } },
	{ EB_BLOB_NO_SPACE, "no space", { ENOSPC } },
	{ EB_BLOB_DAMAGED, "damaged data", { EBADMSG } },
	{ EB_BLOB_LOCKED, "locked", { EAGAIN } },
	{ EB_BLOB_HELD, "held", { EBUSY } },
	{ EB_BLOB_WRONG_TYPE, "wrong type of file", { EISDIR, ENOTDIR, ENXIO } },
	{ EB_BLOB_DENIED, "denied", { EACCES, EPERM, EROFS } },
	{ EB_BLOB_BAD_KEY, "missing or wrong key", { ENOKEY, EKEYREJECTED } },
	{ EB_BLOB_UNAVAILABLE, "etcd is unavailable", { ETIMEDOUT } },
	{ EB_BLOB_OUTCOME_UNKNOWN, "outcome unknown", { EINPROGRESS } },
	{ EB_BLOB_WRITE_AGAIN, "write it again", { ENODATA } },
	{ EB_BLOB_TOO_LARGE, "too large", { EFBIG } },
	{ EB_BLOB_TOO_NEW, "stored by a newer release", { EPROTONOSUPPORT } },
	{ EB_BLOB_STORE_GONE, "the namespace is gone", { EIDRM } },
};

/* Escaping makes at most four bytes of one. */
static _Thread_local char message[4 * sizeof(((struct eb_error *)NULL)->message)];

static enum eb_blob_status status_of(int code)
{
	for (size_t i = 0; i < EB_COUNT(statuses); i++) {
		for (const int *cause = statuses[i].causes; *cause; cause++) {
			if (*cause == -code)
				return statuses[i].status;
		}
	}
	return EB_BLOB_FAILED;
}

int eb_lib_leave(int code, const char *path, struct eb_error *err)
{
	if (code >= 0)
		return EB_BLOB_OK;
	if (!err->message[0])
		eb_error_set(err, code, "%s", strerror(-code));
	if (path && *path)
		eb_blame_path(path, code, err);

	EB_AUTO_FREE char *escaped = eb_escape(err->message);

	(void)snprintf(message, sizeof(message), "%s", escaped);
	return status_of(code);
}

int eb_lib_check_flags(unsigned flags, unsigned known, struct eb_error *err)
{
	if (flags & ~known)
		return eb_error_set(err, -EINVAL, "libetcdblob %s does not know the flags %#x",
				    EB_VERSION, flags & ~known);
	return 0;
}

const char *eb_blob_version(void)
{
	return EB_VERSION;
}

const char *eb_blob_status_text(int status)
{
	for (size_t i = 0; i < EB_COUNT(statuses); i++) {
		if ((int)statuses[i].status == status)
			return statuses[i].text;
	}
	return "unknown status";
}

const char *eb_blob_message(void)
{
	return message;
}

void eb_blob_on_warning(void (*handler)(const char *message, void *context), void *context)
{
	eb_log_divert(handler, context);
}
