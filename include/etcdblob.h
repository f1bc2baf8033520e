/* etcdblob.h - keep big files in etcd. Build with `pkg-config --cflags --libs etcdblob`.
 *
 * A store is one open namespace. A file in it is a series of generations, each of which appears
 * whole or not at all. The files are the ones that the etcdblob command and its mounts see.
 *
 * Compatibility. Nothing here will be removed, renumbered or given another meaning. A later release
 * may add functions, options, flags, types of file and error codes.
 *
 * Errors. A function that returns int gives EB_BLOB_OK or a negative eb_blob_status, and
 * eb_blob_message() then says why. Unless the status is EB_BLOB_OUTCOME_UNKNOWN or EB_BLOB_HELD, a
 * failed commit or removal of a file has not happened and never will. Running out of memory aborts.
 *
 * Ownership. Strings that you pass are copied. An object that you get through a `**` argument or
 * from a _new function is yours, to give to its _close or _free function; those accept NULL, and
 * may be called in any order. On failure such an argument is set to NULL. A const pointer that a
 * function returns is lent by its argument. No argument may be NULL unless that is said.
 *
 * Threads. A store, a list and an info may be used by several threads at once, and so may
 * eb_blob_reader_read_at(). Use anything else from one thread at a time. Calls block, and retry
 * etcd for as long as the "timeout" option says; do not cancel a thread that is in one. A store has
 * threads of its own.
 *
 * Fork. Fork before opening a store, or after closing all that came from one. In a child
 * that was forked in between, calls that need etcd give EB_BLOB_INVALID, and closing does nothing.
 *
 * Paths start at the top of the namespace, with or without a slash, and may not contain "..".
 */
#ifndef ETCDBLOB_H
#define ETCDBLOB_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct eb_blob_options;
struct eb_blob_store;
struct eb_blob_reader;
struct eb_blob_writer;
struct eb_blob_info;
struct eb_blob_list;
struct eb_blob_bundle;
struct eb_blob_tree;
struct eb_blob_watch;

/* Treat a negative number that you do not know as EB_BLOB_FAILED. */
enum eb_blob_status {
	EB_BLOB_OK = 0,
	EB_BLOB_FAILED = -1,	       /* for a reason that has no code of its own */
	EB_BLOB_INVALID = -2,	       /* a wrong argument or option, or a call out of turn */
	EB_BLOB_NOT_FOUND = -3,	       /* no such file, generation, namespace or context */
	EB_BLOB_CONFLICT = -4,	       /* the file is not as expected: someone else changed it */
	EB_BLOB_NO_SPACE = -5,	       /* etcd or the namespace is full */
	EB_BLOB_DAMAGED = -6,	       /* stored bytes failed their check */
	EB_BLOB_LOCKED = -7,	       /* someone has a lock on the file */
	EB_BLOB_HELD = -8,	       /* the file is held for another: see eb_blob_remove() */
	EB_BLOB_WRONG_TYPE = -9,       /* such as a directory or a pipe where a file is needed */
	EB_BLOB_DENIED = -10,	       /* by etcd, or because the store is read-only */
	EB_BLOB_BAD_KEY = -11,	       /* the encryption key is missing, or is the wrong one */
	EB_BLOB_UNAVAILABLE = -12,     /* etcd did not answer in time */
	EB_BLOB_OUTCOME_UNKNOWN = -13, /* the change may have landed, or may yet: keep the bytes */
	EB_BLOB_WRITE_AGAIN = -14,     /* the upload has lapsed: write it all to a new writer */
	EB_BLOB_TOO_LARGE = -15,       /* over the limit for one file or bundle */
	EB_BLOB_TOO_NEW = -16,	       /* stored by a newer release */
	EB_BLOB_STORE_GONE = -17,      /* the namespace was removed or replaced: open it again */
	EB_BLOB_NOT_WHOLE = -18 /* empty or cut-off bytes may not replace a Terraform state */
};

/* The release, such as "0.1.0". */
const char *eb_blob_version(void);

/* A few fixed words for a status, such as "not found". Never NULL. */
const char *eb_blob_status_text(int status);

/* The cause of this thread's latest failure, and its remedy: one line of UTF-8 that is safe to
 * show, valid until the thread's next failure. The wording may change; act on the status. */
const char *eb_blob_message(void);

/* Warnings that belong to no call go to standard error, or with this to `handler`; NULL undoes it.
 * It is called from any thread, one call at a time, and must not call this library. */
void eb_blob_on_warning(void (*handler)(const char *message, void *context), void *context);

/* Options */

struct eb_blob_options *eb_blob_options_new(void);

/* Names and values are those of the command's connection options: "endpoints", "cacert", "cert",
 * "key", "user", "password", "password-file", "namespace", "prefix", "key-file", "timeout",
 * "quota", "write-rate", "lease" and "context". A NULL value unsets one. An unknown name is refused
 * here, and a bad value by eb_blob_store_open(). */
int eb_blob_options_set(struct eb_blob_options *options, const char *name, const char *value);

void eb_blob_options_free(struct eb_blob_options *options);

/* Stores */

enum eb_blob_open_flags {
	EB_BLOB_CREATE = 1,    /* make a missing namespace; encrypted, given a "key-file" */
	EB_BLOB_READ_ONLY = 2, /* refuse every change */
	/* Fill in unset options as the command does, from ETCDCTL_ENDPOINTS and the like and from
	 * the user's default context. Without this, only the options count. */
	EB_BLOB_USER_SETTINGS = 4
};

/* Connects, and checks the namespace and its key. There are no default endpoints. `options` may be
 * NULL, and is not needed afterwards. */
int eb_blob_store_open(const struct eb_blob_options *options, unsigned flags,
		       struct eb_blob_store **store);

/* The connection lasts until its readers, writers, trees and watches are closed too. */
void eb_blob_store_close(struct eb_blob_store *store);

/* Reading */

#define EB_BLOB_CURRENT UINT64_C(0)

/* Opens EB_BLOB_CURRENT, or a generation that eb_blob_history() lists. The reader keeps those bytes
 * whatever is saved or removed meanwhile. They can go away only with read-only rights in etcd, an
 * etcd that is full, or an outage longer than the "lease" option; reading then gives
 * EB_BLOB_CONFLICT. Follows symbolic links. */
int eb_blob_reader_open(struct eb_blob_store *store, const char *path, uint64_t generation,
			struct eb_blob_reader **reader);

uint64_t eb_blob_reader_generation(const struct eb_blob_reader *reader);
uint64_t eb_blob_reader_size(const struct eb_blob_reader *reader);

/* Reads the next bytes, all checked. *got is less than `size` only at the end of the file. On
 * failure it is 0 and the position stays, so the call can be repeated. */
int eb_blob_reader_read(struct eb_blob_reader *reader, void *buffer, size_t size, size_t *got);

/* The same from an offset, leaving the position alone. */
int eb_blob_reader_read_at(struct eb_blob_reader *reader, uint64_t offset, void *buffer,
			   size_t size, size_t *got);

void eb_blob_reader_close(struct eb_blob_reader *reader);

/* Writing */

#define EB_BLOB_IF_ABSENT UINT64_C(0)
#define EB_BLOB_ALWAYS UINT64_MAX

/* Starts the next generation of a file. `if_generation` is the generation that it must replace,
 * EB_BLOB_IF_ABSENT or EB_BLOB_ALWAYS. That condition, and that the file is not locked, are checked
 * here and again within the commit. A name's numbers start again once its history is gone, so one
 * that was read before a purge can match a new file. Follows symbolic links. */
int eb_blob_writer_open(struct eb_blob_store *store, const char *path, uint64_t if_generation,
			struct eb_blob_writer **writer);

/* Permission bits, up to 07777. Otherwise a file keeps its own, and a new one gets 0600. */
int eb_blob_writer_set_mode(struct eb_blob_writer *writer, uint32_t mode);

/* Up to 127 bytes for the history, in place of user@host. */
int eb_blob_writer_set_author(struct eb_blob_writer *writer, const char *author);

/* Takes all of the bytes, and uploads in the background, in bounded memory. A failure may be that
 * of an earlier write's upload. After one, the writer can never be committed. */
int eb_blob_writer_write(struct eb_blob_writer *writer, const void *data, size_t size);

/* Makes missing parent directories and publishes what was written. EB_BLOB_OK means that it is
 * durable in etcd; `generation`, which may be NULL, then gets its number. A commit that gave
 * EB_BLOB_LOCKED may be tried again. After any other result, the writer can only be closed. */
int eb_blob_writer_commit(struct eb_blob_writer *writer, uint64_t *generation);

/* Never commits: what was not committed is dropped. */
void eb_blob_writer_close(struct eb_blob_writer *writer);

/* Names */

/* Describes a symbolic link itself. */
int eb_blob_stat(struct eb_blob_store *store, const char *path, struct eb_blob_info **info);

/* What a directory holds, in the byte order of the names. The top is "/". */
int eb_blob_list_directory(struct eb_blob_store *store, const char *path,
			   struct eb_blob_list **list);

/* The generations that a file or bundle retains, newest first, even if it has been removed. */
int eb_blob_history(struct eb_blob_store *store, const char *path, struct eb_blob_list **list);

enum eb_blob_remove_flags {
	EB_BLOB_RECURSIVE = 1, /* a directory too: name by name, up to the first failure */
	EB_BLOB_PURGE = 2      /* the history too, even if only that is left */
};

/* Removes a symbolic link itself. With EB_BLOB_HELD, a held file has been marked, and will go when
 * its last hold ends; eb_blob_hold_keep() takes that back. */
int eb_blob_remove(struct eb_blob_store *store, const char *path, unsigned flags);

size_t eb_blob_list_count(const struct eb_blob_list *list);

/* NULL past the end. */
const struct eb_blob_info *eb_blob_list_item(const struct eb_blob_list *list, size_t index);

void eb_blob_list_free(struct eb_blob_list *list);

/* Treat a type that you do not know as EB_BLOB_SPECIAL. */
enum eb_blob_type {
	EB_BLOB_FILE = 1,
	EB_BLOB_DIRECTORY = 2,
	EB_BLOB_SYMLINK = 3,
	EB_BLOB_SPECIAL = 4,   /* a pipe, socket or device, made through a mount */
	EB_BLOB_UNREADABLE = 5 /* in a directory's list: eb_blob_stat() says why */
};

/* What does not apply is 0 or "". Texts are the bytes that were stored, which need not be UTF-8.
 * In a history, the time is that of the save, and the mode is 0. */
const char *eb_blob_info_name(const struct eb_blob_info *info); /* in a directory, the last part */
int eb_blob_info_type(const struct eb_blob_info *info);
uint64_t eb_blob_info_size(const struct eb_blob_info *info);
uint64_t eb_blob_info_generation(const struct eb_blob_info *info);
int64_t eb_blob_info_mtime_ns(const struct eb_blob_info *info); /* since 1970 */
uint32_t eb_blob_info_mode(const struct eb_blob_info *info);	/* permission bits */
const char *eb_blob_info_author(const struct eb_blob_info *info);
const char *eb_blob_info_target(const struct eb_blob_info *info); /* of a symbolic link */

/* For what eb_blob_stat() gave; the items of a list go with the list. */
void eb_blob_info_free(struct eb_blob_info *info);

/* Going back */

enum eb_blob_rollback_flags {
	EB_BLOB_EXACT =
		1 /* a state gets its old serial too, and not one above all that it has had */
};

/* Makes a new generation of a file or bundle, even a removed one, with the content of one that
 * eb_blob_history() lists. `generation`, which may be NULL, gets its number. */
int eb_blob_rollback(struct eb_blob_store *store, const char *path, uint64_t to_generation,
		     unsigned flags, uint64_t *generation);

/* The same, to what was current before the last run or the removal. A run is all that was saved
 * under one lock, or else one save. An undo is a run too, so a second takes back the first. */
int eb_blob_undo(struct eb_blob_store *store, const char *path, unsigned flags,
		 uint64_t *generation);

/* Holds. These follow symbolic links. */

/* Keeps a file or bundle, the secret, for as long as the holder exists. EB_BLOB_CONFLICT if that
 * would make a cycle, or if the secret is marked to go. */
int eb_blob_hold_add(struct eb_blob_store *store, const char *secret, const char *holder);

/* A marked secret goes with its last hold. */
int eb_blob_hold_remove(struct eb_blob_store *store, const char *secret, const char *holder);

/* Takes back the mark that eb_blob_remove() left. */
int eb_blob_hold_keep(struct eb_blob_store *store, const char *secret);

/* Each item has a holder's whole path as its name, with the time and author of its hold. */
int eb_blob_holders(struct eb_blob_store *store, const char *secret, struct eb_blob_list **list);

/* Bundles: directories that are saved in one step */

/* An empty one, in memory. Paths in it start at its top, and may come in any order. A directory
 * that is not added is made, open to whoever may use a file in it; the top is "/". Modes go up to
 * 0777. After a failure to add, the bundle can never be committed. */
struct eb_blob_bundle *eb_blob_bundle_new(void);
int eb_blob_bundle_add_file(struct eb_blob_bundle *bundle, const char *path, uint32_t mode,
			    const void *data, size_t size);
int eb_blob_bundle_add_directory(struct eb_blob_bundle *bundle, const char *path, uint32_t mode);
int eb_blob_bundle_add_link(struct eb_blob_bundle *bundle, const char *path, const char *target);

enum eb_blob_bundle_flags {
	EB_BLOB_REPLACE_DIRECTORY = 1 /* even one that is no bundle, with all that is in it */
};

/* Makes `path` exactly that tree. Readers of trees see the old one or the new. An unchanged tree
 * makes no generation. The condition and `generation` are as for a writer. It may be repeated. */
int eb_blob_bundle_commit(struct eb_blob_store *store, const char *path,
			  const struct eb_blob_bundle *bundle, uint64_t if_generation,
			  unsigned flags, uint64_t *generation);

void eb_blob_bundle_free(struct eb_blob_bundle *bundle);

/* Trees: files that belong together */

/* Opens any directory as it is at one moment, with EB_BLOB_CURRENT, or a generation of a bundle.
 * Follows symbolic links to it, and none in it. */
int eb_blob_tree_open(struct eb_blob_store *store, const char *path, uint64_t generation,
		      struct eb_blob_tree **tree);

/* The bundle's, or 0 for another directory. An edit of one file makes no new one. */
uint64_t eb_blob_tree_generation(const struct eb_blob_tree *tree);

/* All that is in it, level by level. Each name is a path from its top. Items have no time or
 * author. */
const struct eb_blob_list *eb_blob_tree_list(const struct eb_blob_tree *tree);

/* Opens a file of that moment. A tree does not keep bytes from being collected: if they have left
 * the history meanwhile, reading gives EB_BLOB_CONFLICT, and the tree has to be opened again. */
int eb_blob_tree_reader_open(const struct eb_blob_tree *tree, const char *path,
			     struct eb_blob_reader **reader);

void eb_blob_tree_close(struct eb_blob_tree *tree);

/* Watching */

/* Hears of each later change at or under a path, which need not exist, and of the directories above
 * it coming and going. Open it first and then read, and nothing is missed. Follows no link. */
int eb_blob_watch_open(struct eb_blob_store *store, const char *path, struct eb_blob_watch **watch);

/* Waits for a change, for ever if `timeout_ms` is negative. *path is then the name that changed,
 * with no leading slash and valid until the next call, or NULL if the time ran out. What an outage
 * hid comes late. If it is lost, or thousands of changes wait, *path is the watched path itself:
 * so read again all that is under *path. After a failure the call can be repeated. */
int eb_blob_watch_next(struct eb_blob_watch *watch, int timeout_ms, const char **path);

void eb_blob_watch_close(struct eb_blob_watch *watch);

#ifdef __cplusplus
}
#endif

#endif
