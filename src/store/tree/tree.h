/* tree.h - find, list, make, move and remove names.
 *
 * Every read sees each change that was reported done before it began, on any host. Messages name
 * the last part of a path at most; callers add the path. An `out` entry may be NULL.
 */
#pragma once
#include "sync/note.h"

enum eb_resolve_flags {
	EB_RESOLVE_MAKE_PARENTS = 1 << 0,
	EB_RESOLVE_REMOVED = 1 << 1, /* also pass through removed directories, to reach history */
	EB_RESOLVE_FOLLOW = 1 << 2,  /* follow a symbolic link in the last part too */
};

/* Checks a path without reading anything. Leading and doubled slashes and "." parts mean nothing;
 * ".." is refused. */
int eb_path_check(const char *path, struct eb_error *err);

/* Whether the path can only name a directory, as "a/" and "." do. */
bool eb_path_names_directory(const char *path);

/* EB_RESOLVE_FOLLOW for such a path, so that "link/" means the directory that it leads to. */
unsigned eb_follow_if_directory(const char *path);

/* Turns a path into the name it ends in, which need not exist. Relative symbolic links are
 * followed within the namespace. As on a disk, "a/" never means the file a. */
int eb_resolve(struct eb_store *store, const char *path, unsigned flags, struct eb_name *name,
	       struct eb_error *err);

/* The reverse, with no leading slash. A removed directory shows as "(removed ID)". The caller
 * frees *path. */
int eb_path_of(struct eb_store *store, const struct eb_name *name, char **path,
	       struct eb_error *err);

/* Sets entry->revision on -ENOENT too. A change to the same name soon afterwards builds on this
 * read and needs none of its own. */
int eb_lookup(struct eb_store *store, const struct eb_name *name, struct eb_entry *entry,
	      struct eb_error *err);

/* One step of a path, as a caller remembers it. */
struct eb_path_step {
	struct eb_name name;
	uint64_t inode;
	bool confirmed; /* set if the name still has that inode */
};

#define EB_STEPS_MAX 64

/* eb_lookup(), which in the same read checks the steps that led there. */
int eb_lookup_along(struct eb_store *store, struct eb_path_step *steps, size_t step_count,
		    const struct eb_name *name, struct eb_entry *entry, struct eb_error *err);

struct eb_listed {
	char *name;
	int status; /* 0, or why the entry is unreadable: EB_E_CORRUPT, EB_E_TOO_NEW */
	struct eb_entry entry;
};

struct eb_page {
	struct eb_listed *items; /* in byte order */
	size_t count;
	bool more;
};

/* The next page of a directory: names after `after`, or from the start if that is NULL. Each page
 * is read at its own revision, so, as with readdir, only names that stay put are sure to be
 * listed once. */
int eb_list(struct eb_store *store, uint64_t directory, const char *after, struct eb_page *page,
	    struct eb_error *err);
void eb_page_clear(struct eb_page *page);

/* Every page. A visitor that returns non-zero ends the listing with that value. */
typedef int eb_list_visitor(const struct eb_listed *item, void *context, struct eb_error *err);
int eb_list_each(struct eb_store *store, uint64_t directory, eb_list_visitor *visit, void *context,
		 struct eb_error *err);

/* Makes anything but a file from `model` (see eb_entry_new). -EEXIST if the name is taken,
 * EB_E_CLAIMED if it is claimed. A directory takes over the history that lay under a removed one of
 * its name. */
int eb_make(struct eb_store *store, const struct eb_name *name, const struct eb_entry *model,
	    struct eb_entry *out, struct eb_error *err);

/* EB_E_CONFLICT if `inode` is not 0 and the name now has another. */
int eb_set_attributes(struct eb_store *store, const struct eb_name *name, uint64_t inode,
		      const struct eb_attributes *change, struct eb_entry *out,
		      struct eb_error *err);

enum eb_remove_flags {
	EB_REMOVE_FILE = 1 << 0,       /* anything but a directory; else -EISDIR */
	EB_REMOVE_DIRECTORY = 1 << 1,  /* an empty one; else -ENOTDIR or -ENOTEMPTY */
	EB_REMOVE_PURGE = 1 << 2,      /* history too, even if only history is left. Puts nothing,
					* so it works under etcd's space alarm. */
	EB_REMOVE_MAY_RETURN = 1 << 3, /* it may be a step of an editor's save, so the name keeps
					  its note, and for a while its holds (presence.h) */
	EB_REMOVE_WHEN_FREE = 1 << 4,  /* a held file is marked to go with its last hold */
};

/* `out` gets what was removed, with the revision of its removal. EB_E_HELD names a held file's
 * holders. Removing a holder ends its holds, and completes the deletions that waited for that. */
int eb_remove(struct eb_store *store, const struct eb_name *name, unsigned flags,
	      const struct eb_guard *guard, struct eb_entry *out, struct eb_error *err);

/* Removes a file for good, in one transaction with a change to a note. EB_E_CONFLICT unless its
 * current generation has this id. */
int eb_remove_generation(struct eb_store *store, const struct eb_name *name, uint64_t id,
			 const struct eb_note_change *note, struct eb_error *err);

/* Removes a name and all under it, one transaction each, stopping at the first failure. The root
 * itself stays. Files that are held from outside are marked as by EB_REMOVE_WHEN_FREE; they stay,
 * with their directories, and give EB_E_HELD once all else has gone. */
int eb_remove_all(struct eb_store *store, const struct eb_name *name, bool purge,
		  const struct eb_guard *guard, struct eb_error *err);

/* Puts back a file that eb_remove() returned, with the same generation, unless the name has been
 * used since (EB_E_CONFLICT). For a tool that unlinks its target and then fails to write the new
 * one. */
int eb_undo_remove(struct eb_store *store, const struct eb_name *name,
		   const struct eb_entry *removed, struct eb_entry *out, struct eb_error *err);

enum eb_rename_flags {
	EB_RENAME_NO_REPLACE = 1 << 0,
	EB_RENAME_EXCHANGE = 1 << 1,
	EB_RENAME_MAY_RETURN = 1 << 2, /* as EB_REMOVE_MAY_RETURN, for the old name */
};

/* As rename(2), with its error codes; moving a directory into itself is -EINVAL. A file becomes
 * the next generation of its new name, and its locks and holds go with it. `moved` gets the entry
 * now at `to`; after an exchange, `returned` gets the one now at `from`. */
int eb_rename(struct eb_store *store, const struct eb_name *from, const struct eb_name *to,
	      unsigned flags, const struct eb_guard *guard, struct eb_entry *moved,
	      struct eb_entry *returned, struct eb_error *err);

/* A claim reserves a missing name for the file that will be saved there. It ends with that save,
 * on release, or with the store's lease. -EEXIST if the name is taken, EB_E_CLAIMED if it is
 * claimed. */
int eb_claim(struct eb_store *store, const struct eb_name *name, uint64_t *claim,
	     struct eb_error *err);
int eb_claim_release(struct eb_store *store, const struct eb_name *name, uint64_t claim,
		     struct eb_error *err);
