/* backend.h - somewhere that keeps backups by name. Use one from one thread at a time. */
#pragma once
#include "backup/archive.h"

struct eb_s3_options;
struct eb_shelf;

struct eb_shelved {
	struct eb_backup_id id;
	uint64_t size;
};

struct eb_shelved_list {
	struct eb_shelved *items;
	size_t count;
};

void eb_shelved_list_clear(struct eb_shelved_list *list);

/* Adds a file to the list if it has a backup's name. */
void eb_shelved_list_offer(struct eb_shelved_list *list, const char *name, uint64_t size);

struct eb_shelf_kind {
	/* A backup shows only once it is committed. Each `create` ends with `discard`, which
	 * leaves nothing of one that was not. */
	int (*create)(struct eb_shelf *shelf, const char *name, struct eb_error *err);
	int (*write)(struct eb_shelf *shelf, struct eb_span bytes, struct eb_error *err);
	int (*commit)(struct eb_shelf *shelf, struct eb_error *err);
	void (*discard)(struct eb_shelf *shelf);

	/* Opening starts from the beginning. Either may give -ENOENT. A read comes short only at
	 * the end. */
	int (*open)(struct eb_shelf *shelf, const char *name, struct eb_error *err);
	ssize_t (*read)(struct eb_shelf *shelf, void *out, size_t size, struct eb_error *err);

	/* Exactly this folder, in any order. Removing what is gone is no error. */
	int (*list)(struct eb_shelf *shelf, struct eb_shelved_list *list, struct eb_error *err);
	int (*remove)(struct eb_shelf *shelf, const char *name, struct eb_error *err);

	void (*free)(struct eb_shelf *shelf);
};

/* The first member of each kind's own struct. */
struct eb_shelf {
	const struct eb_shelf_kind *kind;
	char *where;   /* for people; holds no secret */
	bool one_file; /* `where` is the backup itself, whatever its name */
	bool one_pass; /* a pipe: set by `create` and `open` */
};

int eb_shelf_of_folder(const char *path, struct eb_shelf **out, struct eb_error *err);
/* The context serves every later call, and must outlive the shelf. */
int eb_shelf_of_bucket(const struct eb_ctx *ctx, const struct eb_s3_options *options,
		       struct eb_shelf **out, struct eb_error *err);

/* Accepts NULL. */
void eb_shelf_free(struct eb_shelf *shelf);
EB_DEFINE_AUTO(struct eb_shelf, eb_shelf_free)

/* Where the backup of this name is, for people. The caller frees it. */
char *eb_shelf_location(const struct eb_shelf *shelf, const char *name);

/* Newest first. Clear the list either way. */
int eb_shelf_list(struct eb_shelf *shelf, struct eb_shelved_list *list, struct eb_error *err);

/* An archive that reads what the shelf has opened. */
struct eb_archive eb_shelf_archive(struct eb_shelf *shelf);
