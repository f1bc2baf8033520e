/* path.h - paths to names, and back. */
#pragma once
#include "store/txn/name_state.h"

/* No chain of directories is longer, so one that is has a cycle. */
#define EB_DEPTH_MAX (EB_PATH_MAX / 2)

enum eb_resolve_flags {
	EB_RESOLVE_MAKE_PARENTS = 1 << 0,
	EB_RESOLVE_REMOVED = 1 << 1,   /* also pass through removed directories, to reach history */
	EB_RESOLVE_FOLLOW = 1 << 2,    /* follow a symbolic link in the last part too */
	EB_RESOLVE_FOR_GROUP = 1 << 3, /* the parents that are made let these in too */
	EB_RESOLVE_FOR_OTHERS = 1 << 4,
};

/* EB_RESOLVE_MAKE_PARENTS, so that whoever may use a file of this mode can reach it. */
unsigned eb_make_parents_for(uint32_t mode);

/* Where a directory is. -ENOENT if it has been removed. */
int eb_place_read(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t directory,
		  struct eb_name *place, struct eb_error *err);

/* Returns 1 if `directory` is `ancestor`, or lies under it. */
int eb_lies_within(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t directory,
		   uint64_t ancestor, struct eb_error *err);

int eb_too_deep(struct eb_error *err);

/* Checks a path without reading anything. Leading and doubled slashes and "." parts mean nothing;
 * ".." is refused. */
int eb_path_check(const char *path, struct eb_error *err);

/* Whether the path can only name a directory, as "a/" and "." do. */
bool eb_path_names_directory(const char *path);

/* EB_RESOLVE_FOLLOW for such a path, so that "link/" means the directory that it leads to. */
unsigned eb_follow_if_directory(const char *path);

/* False if the path has no valid first part. */
bool eb_path_first_name(const char *path, struct eb_name *name);

/* Reads in one call the names that the path is likely to go through, for a context that reads once.
 * Like any read it checks the namespace. */
int eb_path_read_ahead(const struct eb_ctx *ctx, struct eb_meta *meta, const char *path,
		       struct eb_error *err);

/* What the path's last name held when it was last read, however long ago. It asks etcd nothing and
 * follows no link. `state` starts empty; clear it either way. */
bool eb_path_recall(struct eb_meta *meta, const char *path, struct eb_name_state *state);

/* Turns a path into the name it ends in, which need not exist. Relative symbolic links are
 * followed within the namespace. As on a disk, "a/" never means the file a. */
int eb_resolve(const struct eb_ctx *ctx, struct eb_meta *meta, const char *path, unsigned flags,
	       struct eb_name *name, struct eb_error *err);

/* The same. Even on failure, *left_ns gets the last time that a mount renamed a directory away from
 * a part of the path, or 0. */
int eb_resolve_moved(const struct eb_ctx *ctx, struct eb_meta *meta, const char *path,
		     unsigned flags, struct eb_name *name, int64_t *left_ns, struct eb_error *err);

/* The reverse, with no leading slash. A removed directory shows as "(removed ID)". The caller
 * frees *path. */
int eb_path_of(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
	       char **path, struct eb_error *err);
