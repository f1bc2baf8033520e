#include "store/format/permissions.h"

#define READ_ALL (S_IRUSR | S_IRGRP | S_IROTH)
#define READ_AND_EXECUTE (READ_ALL | S_IXUSR | S_IXGRP | S_IXOTH)

struct eb_permissions eb_permissions_of_file(const struct eb_entry *entry,
					     const struct eb_history *history)
{
	if (S_ISREG(entry->mode))
		return (struct eb_permissions){ entry->mode, entry->uid, entry->gid };
	return (struct eb_permissions){ history->mode, history->uid, history->gid };
}

struct eb_permissions eb_permissions_of_generation(const struct eb_entry *entry,
						   const struct eb_history *history,
						   const struct eb_generation *generation)
{
	const struct eb_replaced *replaced = &generation->replaced;
	bool is_newest =
		generation->number == entry->generation.number ||
		(history->count > 0 && generation->number == history->generations[0].number);

	if (is_newest && !replaced->mode)
		return eb_permissions_of_file(entry, history);
	return (struct eb_permissions){ replaced->mode, replaced->uid, replaced->gid };
}

static bool is_public(struct eb_permissions permissions)
{
	return (permissions.mode & READ_ALL) == READ_ALL;
}

/* The mode bits that grant no more than `from` does, on a file of the owner and group of `to`.
 * Anyone may be in another group, or not. */
static uint32_t translate(struct eb_permissions from, struct eb_permissions to)
{
	uint32_t owner = from.mode >> 6 & S_IRWXO;
	uint32_t group = from.mode >> 3 & S_IRWXO;
	uint32_t other = from.mode & S_IRWXO;

	if (from.gid != to.gid)
		group = other = group & other;
	if (from.uid == to.uid)
		return owner << 6 | group << 3 | other;
	return (group & other) << 6 | (group & owner) << 3 | (other & owner);
}

struct eb_permissions eb_permissions_common(struct eb_permissions a, struct eb_permissions b)
{
	struct eb_permissions common = is_public(a) ? b : a;

	common.mode = S_IFREG | (translate(a, common) & translate(b, common) & READ_AND_EXECUTE);
	return common;
}

struct eb_permissions eb_permissions_for_rollback(struct eb_permissions file,
						  struct eb_permissions old)
{
	if (!old.mode)
		old = (struct eb_permissions){ S_IFREG | S_IRWXU, file.uid, file.gid };
	if (!(file.mode & READ_ALL & ~translate(old, file)))
		return file;

	uint32_t shared = translate(file, old) & old.mode & (S_IRWXG | S_IRWXO);

	return (struct eb_permissions){ S_IFREG | (file.mode & S_IRWXU) | shared, old.uid,
					old.gid };
}
