/* internal.h - what the files of libetcdblob share. */
#pragma once
#include <errno.h>

#include "include/etcdblob.h"
#include "store/file.h"

struct eb_blob_store {
	atomic_size_t users; /* the caller, and each object that came from it */
	struct eb_etcd *etcd;
	struct eb_store *store;
};

struct eb_blob_info {
	char *name;
	enum eb_blob_type type;
	uint32_t mode;
	uint64_t size;
	uint64_t generation;
	int64_t mtime_ns;
	char *author; /* NULL where it does not apply, like the next */
	char *target;
};

struct eb_blob_list {
	struct eb_blob_info *items;
	size_t count;
};

struct eb_blob_info eb_lib_info_of(const char *name, const struct eb_entry *entry);

/* The whole of a call that gives a list for a path. */
typedef int eb_list_filler(struct eb_store *store, const char *path, struct eb_blob_list *list,
			   struct eb_error *err);
int eb_lib_list(struct eb_blob_store *store, const char *path, eb_list_filler *fill,
		struct eb_blob_list **out);

/* Takes over the reader. */
struct eb_blob_reader *eb_lib_reader_new(struct eb_blob_store *store, struct eb_reader *opened,
					 const char *path);

/* Undone by eb_blob_store_close(). */
struct eb_blob_store *eb_lib_share(struct eb_blob_store *store);

/* Whether this process was forked while a store was open. gRPC's and our threads are then gone,
 * and may have left their mutexes locked. */
bool eb_lib_forked(void);

/* `given`: none of a call's arguments is a forbidden NULL. This and the next two are inline so
 * that a static analyser sees what they rule out. */
static inline int eb_lib_check_given(bool given, struct eb_error *err)
{
	if (given)
		return 0;
	eb_error_set(err, -EINVAL, "an argument is NULL that may not be");
	return -EINVAL;
}

/* The first step of a call that needs etcd. */
static inline int eb_lib_enter(bool given, struct eb_error *err)
{
	int r = eb_lib_check_given(given, err);

	if (r == 0 && eb_lib_forked())
		return eb_error_set(err, -EINVAL,
				    "this process was forked while a store was open; fork first");
	return r;
}

/* The same for a call with a store and a path. */
static inline int eb_lib_enter_path(const struct eb_blob_store *store, const char *path, bool given,
				    struct eb_error *err)
{
	int r = eb_lib_enter(store && path && given, err);

	return r < 0 ? r : eb_path_check_given(path, err);
}

int eb_lib_check_flags(unsigned flags, unsigned known, struct eb_error *err);

/* The last step of every call that can fail: turns a code of base/error.h into a status, and keeps
 * the message for eb_blob_message(). `path` may be NULL. */
int eb_lib_leave(int code, const char *path, struct eb_error *err);
