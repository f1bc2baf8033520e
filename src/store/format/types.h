/* types.h - names, entries and generations, as the store's callers see them.
 *
 * All zeros is an empty value. Clear one that the store filled in; copy one to keep it.
 */
#pragma once
#include <sys/stat.h>

#include "chunk/id.h"
#include "chunk/similarity.h"
#include "store/format/state_scan.h"

#define EB_NAME_MAX 255
#define EB_PATH_MAX 4096
#define EB_NAMESPACE_MAX 63
#define EB_FILE_MAX (16 * (uint64_t)EB_GIB)
#define EB_XATTR_BYTES_MAX (96 * EB_KIB) /* all of one entry's names and values */
#define EB_PAIRS_MAX 1024		 /* extended attributes of an entry, or labels */
#define EB_ROOT_DIRECTORY 1		 /* its id and its inode number */
#define EB_AUTHOR_MAX 127
#define EB_OPERATION_MAX 47
#define EB_MESSAGE_MAX 1024
#define EB_EVENTS_MAX 8 /* of one generation */
#define EB_TAG_MAX 63
#define EB_TAGS_MAX 100 /* of one name */

/* -EFBIG, naming EB_FILE_MAX. */
int eb_file_too_large(struct eb_error *err);

/* A random id or inode number. It fits an int64_t, and is never below 2^32. */
uint64_t eb_new_number(void);

/* A place in a directory, whether or not anything is there. All zeros names the root itself. */
struct eb_name {
	uint64_t directory;
	char text[EB_NAME_MAX + 1];
};

/* Refuses "", ".", "..", a slash, and more than EB_NAME_MAX bytes. */
int eb_name_make(uint64_t directory, const char *text, struct eb_name *name, struct eb_error *err);
bool eb_name_equal(const struct eb_name *a, const struct eb_name *b);

/* The numbers are part of the stored format. */
enum eb_ref_kind {
	EB_REF_NONE = 0, /* the root of an empty file */
	EB_REF_DATA = 1,
	EB_REF_PATCH = 2,
	EB_REF_MANIFEST = 3,
	EB_REF_MANIFEST_PATCH = 4, /* only ever a file's root */
};

/* A stretch of a file: one chunk or a list of further refs, stored whole or as a patch. */
struct eb_chunk_ref {
	enum eb_ref_kind kind;
	uint64_t size;
	struct eb_id id; /* of a patch: the id its bytes would have if stored whole */
	struct eb_id base;
	struct eb_id patch;
	struct eb_boundary_hashes boundaries;
};

/* The stored chunks that a chunk ref names itself; for a patch, its base comes first. */
struct eb_ref_chunks {
	struct {
		const struct eb_id *id; /* within the chunk ref */
		enum eb_chunk_kind kind;
	} items[2];
	size_t count;
};

struct eb_ref_chunks eb_ref_chunks(const struct eb_chunk_ref *ref);

bool eb_ref_is_patch(const struct eb_chunk_ref *ref);
bool eb_ref_is_manifest(const struct eb_chunk_ref *ref);
enum eb_chunk_kind eb_ref_content_kind(const struct eb_chunk_ref *ref);

/* The chunk itself, or the base of a patch. */
const struct eb_id *eb_ref_whole_chunk(const struct eb_chunk_ref *ref);

/* Replaces the contents of `plain`. False unless that gives the bytes that the chunk ref names. */
bool eb_ref_apply_patch(const struct eb_cipher *cipher, const struct eb_chunk_ref *ref,
			struct eb_span base, struct eb_span patch, struct eb_buf *plain);

bool eb_same_chunks(const struct eb_chunk_ref *a, const struct eb_chunk_ref *b);

/* True if the bytes are known to be equal, however they are stored. */
bool eb_same_bytes(const struct eb_chunk_ref *a, const struct eb_chunk_ref *b);

/* What a synced copy was copied from. */
struct eb_origin {
	uint64_t cluster_id;
	char namespace_name[EB_NAMESPACE_MAX + 1];
	char *path; /* NULL: not a copy */
	uint64_t generation;
};

/* How a generation stood when it ceased to be current. All zeros if it has not, or if format 1
 * stored it. */
struct eb_replaced {
	int64_t time_ns;
	uint32_t mode;
	uint32_t uid;
	uint32_t gid;
};

/* The saves in a row under one lock are one run. Any other save is a run of its own. */
struct eb_run {
	uint64_t number; /* of its first generation */
	uint64_t lock;	 /* eb_lock_digest(), or 0 */
	bool unfinished; /* see tree/run.h */
	char operation[EB_OPERATION_MAX + 1];
};

/* The numbers are part of the stored format. */
enum eb_history_event_kind {
	EB_HISTORY_REMOVED = 1,
	EB_HISTORY_RENAMED = 2,
	EB_HISTORY_LOCK_BROKEN = 3,
};

/* Something that happened to a name, and made no generation. */
struct eb_history_event {
	enum eb_history_event_kind kind;
	int64_t time_ns;
	char author[EB_AUTHOR_MAX + 1];
};

struct eb_generation {
	uint64_t number;
	uint64_t id;		  /* random and never 0; unlike the number, it survives a rename */
	uint64_t series;	  /* shared by the saves of one open handle, or 0 */
	struct eb_chunk_ref root; /* root.size is the file's */
	struct eb_chunk_ref listing; /* a bundle's: see listing.h */
	int64_t time_ns;
	char author[EB_AUTHOR_MAX + 1];
	char *message; /* or NULL */
	struct eb_run run;
	uint64_t added_bytes; /* of chunks that this save had to store */
	struct eb_sketch sketch;
	struct eb_state_info state;
	struct eb_origin origin;
	uint64_t first_number; /* if not 0, it stands for the saves of equal bytes from this one on
				*/
	struct eb_replaced replaced;
	struct eb_history_event *events; /* while it was the newest; only a history has them */
	size_t event_count;

	/* Of the key that an older generation has to itself; 0 for one in its name's record. */
	int64_t create_revision;
	int64_t mod_revision;
};

bool eb_is_bundle(const struct eb_generation *generation);

/* Of a file, or of all the files of a bundle. */
uint64_t eb_generation_size(const struct eb_generation *generation);
bool eb_generation_has_number(const struct eb_generation *generation, uint64_t number);

void eb_generation_copy(struct eb_generation *to, const struct eb_generation *from);
void eb_generation_clear(struct eb_generation *generation);

struct eb_pair {
	char *name;
	uint8_t *value; /* followed by a NUL that `size` does not count */
	size_t size;
};

/* Extended attributes, or labels. */
struct eb_pairs {
	struct eb_pair *items;
	size_t count;
};

const struct eb_pair *eb_pairs_find(const struct eb_pairs *pairs, const char *name);
void eb_pairs_set(struct eb_pairs *pairs, const char *name, struct eb_span value);
bool eb_pairs_remove(struct eb_pairs *pairs, const char *name);
void eb_pairs_copy(struct eb_pairs *to, const struct eb_pairs *from);
void eb_pairs_clear(struct eb_pairs *pairs);

struct eb_entry {
	uint64_t inode; /* random; survives saves and renames */
	uint32_t mode;	/* with the type */
	uint32_t uid;
	uint32_t gid;
	int64_t atime_ns;
	int64_t mtime_ns;
	int64_t ctime_ns;
	int64_t born_ns; /* when it was made under this name; 0 if a rename brought it */
	struct eb_generation generation; /* a file's or a bundle's */
	uint64_t directory;		 /* a directory's id, which is not its inode number */
	char *target;			 /* a symbolic link's */
	uint64_t device;
	struct eb_pairs xattrs;
	int64_t revision; /* of etcd, at which this was true; the greater of two is the fresher */
};

/* A file of the calling user's, mode 0600 (a directory 0700), with a new inode number and the
 * current time. */
struct eb_entry eb_entry_new(uint32_t type);
bool eb_has_generation(const struct eb_entry *entry);
uint64_t eb_entry_size(const struct eb_entry *entry);
void eb_entry_copy(struct eb_entry *to, const struct eb_entry *from);
void eb_entry_clear(struct eb_entry *entry);

enum eb_attribute {
	EB_SET_MODE = 1 << 0,
	EB_SET_UID = 1 << 1,
	EB_SET_GID = 1 << 2,
	EB_SET_ATIME = 1 << 3,
	EB_SET_MTIME = 1 << 4,
};

struct eb_xattr_change {
	const char *name;
	struct eb_span value;
	bool remove;	  /* -ENODATA if it is missing and must_exist is set */
	bool must_exist;  /* XATTR_REPLACE */
	bool must_be_new; /* XATTR_CREATE */
};

/* A change to an entry that makes no generation. Borrows its xattr changes. */
struct eb_attributes {
	unsigned set; /* of eb_attribute */
	uint32_t mode;
	uint32_t uid;
	uint32_t gid;
	int64_t atime_ns;
	int64_t mtime_ns;
	const struct eb_xattr_change *xattrs;
	size_t xattr_count;
};

/* Changes an entry in memory, and its ctime. -E2BIG past EB_XATTR_BYTES_MAX. */
int eb_entry_apply(struct eb_entry *entry, const struct eb_attributes *change,
		   struct eb_error *err);

struct eb_tag {
	char name[EB_TAG_MAX + 1];
	uint64_t number;
};

/* A name's record holds its newest generation. Each older one has a key of its own, so that a save
 * need not touch them; they are in the list only where they were asked for. */
struct eb_history {
	uint64_t id;	      /* in the keys of the older generations; 0: it never had any */
	uint64_t began_at;    /* the number of the first generation that it ever had; 0: unknown */
	uint64_t older_bytes; /* about what those added */
	uint32_t series_length;	 /* of the saves in a row that share the newest one's series */
	uint64_t highest_serial; /* of any state that the name has had */
	struct eb_generation *generations; /* newest first; the first is current unless removed */
	size_t count;
	int64_t removed_ns;	    /* 0 while a file has the name */
	uint64_t removed_directory; /* the id of a removed directory of this name, or 0 */
	bool may_return;	    /* the removal may be a step of an editor's save */
	uint32_t mode;		    /* of the removed file */
	uint32_t uid;
	uint32_t gid;
	uint64_t bundle; /* the directory of the bundle that last wrote the file, or 0 */
	struct eb_tag *tags;
	size_t tag_count;

	/* Not stored; from eb_history_read(). */
	int64_t revision;
	bool running; /* the lock of its newest run was still held */
};

const struct eb_generation *eb_history_find(const struct eb_history *history, uint64_t number);
void eb_history_copy(struct eb_history *to, const struct eb_history *from);
void eb_history_clear(struct eb_history *history);

/* What outlasts a name's history: its last generation's number, or its last directory's id. */
struct eb_last {
	uint64_t value;
	int64_t moved_ns; /* when the directory was renamed away; 0: it was removed */
	bool may_return;  /* it was renamed on a mount, perhaps to make way for its successor */
	int64_t revision; /* of its key; 0: there is none */
};

struct eb_lock_ref {
	struct eb_name name; /* where it was last seen */
	char *id;
};

/* Who makes a change, and under which locks, which its own transaction checks. All zeros, or a
 * NULL fence, refuses with EB_E_LOCKED if the name has any. */
struct eb_lock_fence {
	const char *author;	     /* NULL: user@host */
	const char *operation;	     /* NULL: what its lock says */
	bool advisory;		     /* others' locks do not matter, as on a local disk */
	const char *const *lock_ids; /* the caller's own: -ENOLCK unless each is still held */
	size_t lock_count;

	/* These must be held too, on whatever name, unless the caller has released them since. */
	const struct eb_lock_ref *others;
	size_t other_count;
	bool (*released)(const char *id, void *context); /* may be NULL */
	void *context;
};
