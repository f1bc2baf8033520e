#include "json/entry.h"

#include <inttypes.h>

#include "store/file.h"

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
	if (S_ISDIR(entry->mode))
		eb_json_bool(object, "bundle", eb_is_bundle(&entry->generation));
	eb_json_number(object, "size", eb_entry_size(entry));
	if (eb_has_generation(entry)) {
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
