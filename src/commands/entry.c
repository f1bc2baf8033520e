#include "commands/entry.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "store/file.h"
#include "store/space/auto_gc.h"
#include "store/tree/path.h"

int eb_cli_store_for(struct eb_cli *cli, const char *path, enum eb_access access,
		     struct eb_store **store, struct eb_error *err)
{
	int r = eb_path_check_given(path, err);

	return r < 0 ? r : eb_cli_store(cli, access, store, err);
}

int eb_cli_store_to_save(struct eb_cli *cli, const char *path, uint64_t generation,
			 struct eb_store **store, struct eb_error *err)
{
	int r = eb_cli_etcd(cli, &(struct eb_etcd *){ NULL }, err);

	if (r < 0)
		return r;
	r = eb_cli_store(cli, generation ? EB_ACCESS_WRITE : EB_ACCESS_CREATE, store, err);
	if (r == -ENOENT && generation)
		return eb_error_wrap(err, EB_E_CONFLICT, "'%s' is not at generation %" PRIu64, path,
				     generation);
	return r;
}

static const struct kind {
	uint32_t type;
	char letter;
	const char *name;
} kinds[] = {
	{ S_IFREG, '-', "file" },   { S_IFDIR, 'd', "directory" }, { S_IFLNK, 'l', "symlink" },
	{ S_IFIFO, 'p', "fifo" },   { S_IFSOCK, 's', "socket" },   { S_IFBLK, 'b', "device" },
	{ S_IFCHR, 'c', "device" }, { 0, '?', "unknown" },
};

static const struct kind *kind_of(uint32_t mode)
{
	const struct kind *kind = kinds;

	while (kind->type && kind->type != (mode & S_IFMT))
		kind++;
	return kind;
}

const char *eb_entry_type(const struct eb_entry *entry)
{
	return kind_of(entry->mode)->name;
}

struct eb_mode_text eb_mode_text(uint32_t mode)
{
	struct eb_mode_text out = { "?rwxrwxrwx" };

	out.text[0] = kind_of(mode)->letter;
	for (unsigned bit = 0; bit < 9; bit++) {
		if (!(mode & (1U << bit)))
			out.text[9 - bit] = '-';
	}
	if (mode & S_ISUID)
		out.text[3] = mode & S_IXUSR ? 's' : 'S';
	if (mode & S_ISGID)
		out.text[6] = mode & S_IXGRP ? 's' : 'S';
	if (mode & S_ISVTX)
		out.text[9] = mode & S_IXOTH ? 't' : 'T';
	return out;
}

void eb_json_entry(json_t *object, const char *path, const struct eb_entry *entry)
{
	EB_AUTO_FREE char *tidy = eb_path_tidy(path);
	EB_AUTO_FREE char *mode = eb_format("%04" PRIo32, entry->mode & ALLPERMS);

	eb_json_text(object, "name", eb_path_last(tidy));
	eb_json_text(object, "path", tidy);
	eb_json_text(object, "type", eb_entry_type(entry));
	eb_json_number(object, "size", eb_entry_size(entry));
	if (S_ISREG(entry->mode)) {
		eb_json_number(object, "generation", entry->generation.number);
		eb_json_text(object, "author", entry->generation.author);
	}
	if (S_ISLNK(entry->mode))
		eb_json_text(object, "target", entry->target);
	eb_json_text(object, "mode", mode);
	eb_json_number(object, "uid", entry->uid);
	eb_json_number(object, "gid", entry->gid);
	eb_json_time(object, "mtime", entry->mtime_ns);
}

void eb_cli_print_list(const struct eb_cli *cli, const json_t *list, const struct eb_table *table,
		       const char *none)
{
	if (eb_cli_has(cli, "json"))
		eb_json_print(list);
	else if (json_array_size(list) > 0)
		eb_table_print(table);
	else
		eb_remark("%s", none);
}

void eb_cli_saved(struct eb_cli *cli, struct eb_store *store, const char *path,
		  const struct eb_entry *entry)
{
	if (eb_cli_has(cli, "json")) {
		EB_AUTO(json_decref) json_t *object = json_object();

		eb_json_entry(object, path, entry);
		eb_json_print(object);
		(void)fflush(stdout);
	} else if (S_ISREG(entry->mode) && isatty(STDERR_FILENO)) {
		eb_remark("%s: generation %" PRIu64 ", %s", path, entry->generation.number,
			  eb_text_size(eb_entry_size(entry)).text);
	}
	(void)eb_collect_if_due(eb_cli_ctx, store->space, NULL);
}

int eb_cli_find_name(struct eb_store *store, const char *path, struct eb_name *name,
		     struct eb_error *err)
{
	int r = eb_resolve(eb_cli_ctx, store->meta, path, EB_RESOLVE_FOLLOW | EB_RESOLVE_REMOVED,
			   name, err);

	return eb_blame_path(path, r, err);
}
