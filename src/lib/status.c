/* status.c - the library's stable codes, and its messages. */
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "lib/internal.h"

static const struct {
	enum eb_blob_status status;
	const char *text;
	int causes[8]; /* codes of base/error.h */
} statuses[] = {
	{ EB_BLOB_OK, "done", { 0 } },
	{ EB_BLOB_FAILED, "failed", { 0 } },
	{ EB_BLOB_INVALID, "invalid argument", { -EINVAL, -ENAMETOOLONG } },
	{ EB_BLOB_NOT_FOUND, "not found", { -ENOENT } },
	{ EB_BLOB_CONFLICT,
	  "conflict",
	  { EB_E_CONFLICT, EB_E_CONTENDED, EB_E_COLLECTED, EB_E_CLAIMED, EB_E_HOLD_CYCLE, -EEXIST,
	    -ENOTEMPTY } },
	{ EB_BLOB_NO_SPACE, "no space", { -ENOSPC } },
	{ EB_BLOB_DAMAGED, "damaged data", { EB_E_CORRUPT } },
	{ EB_BLOB_LOCKED, "locked", { EB_E_LOCKED, -EBUSY } },
	{ EB_BLOB_HELD, "held", { EB_E_HELD } },
	{ EB_BLOB_WRONG_TYPE,
	  "wrong type of file",
	  { -EISDIR, -ENOTDIR, -ENXIO, EB_E_NOT_REGULAR } },
	{ EB_BLOB_DENIED, "denied", { -EACCES, -EPERM, -EROFS } },
	{ EB_BLOB_BAD_KEY, "missing or wrong key", { -ENOKEY, -EKEYREJECTED } },
	{ EB_BLOB_UNAVAILABLE, "etcd is unavailable", { -ETIMEDOUT } },
	{ EB_BLOB_OUTCOME_UNKNOWN, "outcome unknown", { EB_E_OUTCOME_UNKNOWN } },
	{ EB_BLOB_WRITE_AGAIN, "write it again", { EB_E_CHUNKS_LOST } },
	{ EB_BLOB_TOO_LARGE, "too large", { -EFBIG, -E2BIG } },
	{ EB_BLOB_TOO_NEW, "stored by a newer release", { EB_E_TOO_NEW } },
	{ EB_BLOB_STORE_GONE, "the namespace is gone", { EB_E_NAMESPACE_GONE } },
	{ EB_BLOB_NOT_WHOLE, "empty or cut off", { EB_E_NOT_WHOLE } },
};

/* Escaping makes at most four bytes of one. */
static _Thread_local char message[4 * sizeof(struct eb_error_message)];

/* Only those of failures that the library's calls can meet. */
static const char *const remedies[EB_REMEDY_COUNT] = {
	[EB_REMEDY_MAKE_KEY] = "set the option \"key-file\" to the namespace's key",
	[EB_REMEDY_FIND_NAMESPACE] =
		"check the option \"namespace\", or open it with EB_BLOB_CREATE",
	[EB_REMEDY_FINISH_RESTORE] = "restore the backup again, or remove the namespace",
	[EB_REMEDY_FIND_GENERATION] = "eb_blob_history() lists those that are",
	[EB_REMEDY_FORCE_SAVE] = "to mean it, call eb_blob_remove() first",
	[EB_REMEDY_EXACT_ROLLBACK] =
		"EB_BLOB_EXACT restores the old serial too, and stores nothing",
	[EB_REMEDY_FORCE_BUNDLE] = "give another path, or pass EB_BLOB_REPLACE_DIRECTORY",
	[EB_REMEDY_GET_BUNDLE] = "eb_blob_tree_open() reads all of it",
	[EB_REMEDY_PURGE_BUNDLE] = "remove that with EB_BLOB_PURGE, and save it anew",
	[EB_REMEDY_FINISH_PUBLICATION] = "a client that may write will finish that",
	[EB_REMEDY_FIND_HOLD] = "eb_blob_holders() lists what there is",
	[EB_REMEDY_END_HOLDS] = "remove the holders first, or see eb_blob_hold_remove()",
	[EB_REMEDY_KEEP_FILE] = "eb_blob_hold_keep() takes the deletion back",
	[EB_REMEDY_BREAK_LOCK] = "try again when the lock has gone",
	[EB_REMEDY_END_OLD_LOCKS] = "try again when its locks have gone",
	[EB_REMEDY_VERIFY] = "have the namespace verified",
	[EB_REMEDY_FIND_SOUND_GENERATION] = "an older generation may still be sound",
	[EB_REMEDY_REPLACE_DAMAGED_FILE] = "save the damaged file again, or purge it",
	[EB_REMEDY_FREE_NAMESPACE] = "remove files with EB_BLOB_PURGE, or have the limit raised",
	[EB_REMEDY_FREE_CLUSTER] = "remove files with EB_BLOB_PURGE, then have etcd compacted",
	[EB_REMEDY_PURGE] = "remove it with EB_BLOB_PURGE",
	[EB_REMEDY_DEFRAGMENT] = "have etcd defragmented",
	[EB_REMEDY_DISARM] = "remove files with EB_BLOB_PURGE, then have etcd compacted, "
			     "defragmented and disarmed",
};

__attribute__((constructor)) static void use_remedies(void)
{
	eb_remedies_use(remedies);
}

static enum eb_blob_status status_of(int code)
{
	for (size_t i = 0; i < EB_COUNT(statuses); i++) {
		for (const int *cause = statuses[i].causes; *cause; cause++) {
			if (*cause == code)
				return statuses[i].status;
		}
	}
	return EB_BLOB_FAILED;
}

int eb_lib_leave(int code, const char *path, struct eb_error *err)
{
	if (code >= 0)
		return EB_BLOB_OK;
	err->code = code;
	if (path && *path)
		eb_blame_path(path, code, err);

	EB_AUTO_FREE char *escaped = eb_escape(eb_error_message(err).text);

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
