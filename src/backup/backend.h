/* backend.h - somewhere that keeps backups by name. Use one from one thread at a time. */
#pragma once
#include "backup/archive.h"

struct eb_s3_options;
struct eb_backend;

struct eb_backup_info {
	struct eb_backup_id id;
	uint64_t size;

	/* From its header, once order.h has read that. */
	bool has_header;
	bool too_new;
	struct eb_backup_position position;
	uint64_t retention;
	int64_t elapsed;
};

struct eb_backup_list {
	struct eb_backup_info *items;
	size_t count;
};

void eb_backup_list_clear(struct eb_backup_list *list);

/* Adds a file to the list if it has a backup's name. */
void eb_backup_list_offer(struct eb_backup_list *list, const char *name, uint64_t size);

struct eb_backend_kind {
	/* A backup shows only once it is committed. Each `create` ends with `discard`, which
	 * leaves nothing of one that was not. */
	int (*create)(struct eb_backend *backend, const char *name, struct eb_error *err);
	int (*write)(struct eb_backend *backend, struct eb_span bytes, struct eb_error *err);
	int (*commit)(struct eb_backend *backend, struct eb_error *err);
	void (*discard)(struct eb_backend *backend);

	/* Opening starts from the beginning. Either may give -ENOENT. A read comes short only at
	 * the end. */
	int (*open)(struct eb_backend *backend, const char *name, struct eb_error *err);
	ssize_t (*read)(struct eb_backend *backend, void *out, size_t size, struct eb_error *err);

	/* Opens a backup of which only the header is wanted. */
	int (*peek)(struct eb_backend *backend, const char *name, struct eb_error *err);

	/* Exactly this folder, in any order. Removing what is gone is no error. */
	int (*list)(struct eb_backend *backend, struct eb_backup_list *list, struct eb_error *err);
	int (*remove)(struct eb_backend *backend, const char *name, struct eb_error *err);

	void (*free)(struct eb_backend *backend);
};

/* The first member of each kind's own struct. */
struct eb_backend {
	const struct eb_backend_kind *kind;
	char *where;	    /* for people; holds no secret */
	bool one_file;	    /* `where` is the backup itself, whatever its name */
	bool one_pass;	    /* a pipe: set by `create` and `open` */
	uint64_t retention; /* as in eb_s3_settings */
};

int eb_backend_of_folder(const char *path, struct eb_backend **out, struct eb_error *err);
/* The context serves every later call, and must outlive the backend. */
int eb_backend_of_bucket(const struct eb_ctx *ctx, const struct eb_s3_options *options,
			 struct eb_backend **out, struct eb_error *err);

/* Accepts NULL. */
void eb_backend_free(struct eb_backend *backend);
EB_DEFINE_AUTO(struct eb_backend, eb_backend_free)

/* Where the backup of this name is, for people. The caller frees it. */
char *eb_backend_location(const struct eb_backend *backend, const char *name);

/* By the dates in their names, newest first; order.h has the true order. Clear the list either way.
 */
int eb_backend_list(struct eb_backend *backend, struct eb_backup_list *list, struct eb_error *err);

/* An archive that reads what the backend has opened. */
struct eb_archive eb_backend_archive(struct eb_backend *backend);
