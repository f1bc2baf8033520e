/* internal.h - what the files of libetcdblob share. */
#pragma once
#include <errno.h>

#include "include/etcdblob.h"
#include "store/bypath.h"

struct eb_blob_store {
	atomic_size_t users; /* the caller, and each reader and writer */
	struct eb_etcd *etcd;
	struct eb_store *store;
};

/* Undone by eb_blob_store_close(). */
struct eb_blob_store *eb_lib_share(struct eb_blob_store *store);

/* Whether this process was forked while a store was open. gRPC's and our threads are then gone,
 * and may have left their mutexes locked. */
bool eb_lib_forked(void);

/* The first step of a call that needs etcd. `given`: none of its arguments is a forbidden NULL. */
int eb_lib_enter(bool given, struct eb_error *err);

/* The same for a call with a store and a path. */
int eb_lib_enter_path(const struct eb_blob_store *store, const char *path, bool given,
		      struct eb_error *err);

int eb_lib_check_given(bool given, struct eb_error *err);
int eb_lib_check_flags(unsigned flags, unsigned known, struct eb_error *err);

/* The last step of every call that can fail: turns a code of base/error.h into a status, and keeps
 * the message for eb_blob_message(). `path` may be NULL. */
int eb_lib_leave(int code, const char *path, struct eb_error *err);
