#include "fuse/lookup/revalidate.h"

#include <assert.h>
#include <errno.h>

#include "base/system.h"
#include "store/tree/lookup.h"

#define MOVE_ECHO_MS 500    /* how long walks may still arrive through an old name */
#define SECOND_WALK_MS 2000 /* the longest pause within a second walk */
#define DEPTH_MAX (EB_PATH_MAX / 2)

/* What we remember of a thread between its requests. */
struct caller {
	int64_t seen_ms;
	bool second_walk;
	uint64_t refused;      /* the serial of the node that we said ESTALE of */
	uint64_t validated;    /* the serial of the node that its last lookup read, */
	uint64_t validated_at; /* and the clock then */
	uint64_t missing;  /* the hash of the name that its second walk ended on, not finding it */
	uint64_t ended_on; /* the same, kept for the rename that it was walked for */
	struct eb_name unlinked_name;
	struct eb_entry unlinked;
};

static struct caller *caller_of(struct eb_task *task)
{
	struct eb_span key = eb_span_of(&task->thread, sizeof(task->thread));
	struct caller *caller = eb_map_get(&task->fs->callers, key);

	assert(eb_is_locked(&task->fs->mutex));
	if (!caller) {
		caller = EB_NEW(struct caller);
		eb_map_put(&task->fs->callers, key, caller);
	}
	if (task->began_ms - caller->seen_ms > SECOND_WALK_MS)
		caller->second_walk = false;
	caller->seen_ms = eb_monotonic_ms();
	return caller;
}

void eb_callers_forget(struct eb_fs *fs, int64_t before_ms)
{
	EB_LOCK_SCOPE(&fs->mutex);
	struct eb_map_cursor cursor = { 0 };

	for (const struct eb_task *task = fs->tasks; task; task = task->next)
		before_ms = EB_MIN(before_ms, task->began_ms - EB_CALLER_MEMORY_MS);
	while (eb_map_next(&fs->callers, &cursor)) {
		struct caller *caller = cursor.value;

		if (caller->seen_ms >= before_ms)
			continue;
		eb_map_remove(&fs->callers, cursor.key);
		eb_entry_clear(&caller->unlinked);
		free(caller);
	}
	if (fs->callers.count == 0)
		eb_map_clear(&fs->callers);
}

void eb_caller_unlinked(struct eb_task *task, const struct eb_name *name,
			const struct eb_entry *entry)
{
	struct caller *caller = caller_of(task);

	caller->unlinked_name = *name;
	eb_entry_clear(&caller->unlinked);
	eb_entry_copy(&caller->unlinked, entry);
}

bool eb_caller_take_unlinked(struct eb_task *task, const struct eb_name *name,
			     struct eb_entry *entry)
{
	struct caller *caller = caller_of(task);

	if (!S_ISREG(caller->unlinked.mode) || !eb_name_equal(&caller->unlinked_name, name))
		return false;
	*entry = caller->unlinked;
	caller->unlinked = (struct eb_entry){ 0 };
	return true;
}

int eb_fs_child(struct eb_task *task, const struct eb_node *parent, const char *text,
		struct eb_name *name)
{
	if (parent->kind != EB_NODE_STORED)
		return -EROFS;

	EB_LOCK_SCOPE(&task->fs->mutex);
	return eb_name_make(parent->entry.directory, text, name, &task->err);
}

static struct eb_observation
observation_of(const struct eb_name *name, const struct eb_entry *entry, int result, uint64_t began)
{
	return (struct eb_observation){ name, result == 0 ? entry : NULL, entry->revision, began,
					false };
}

static int read_along(struct eb_task *task, struct eb_path_step *steps, size_t step_count,
		      const struct eb_name *name, struct eb_entry *entry, uint64_t *began)
{
	struct eb_fs *fs = task->fs;
	uint64_t clock = eb_fs_tick(fs);
	int r = eb_lookup_along(&task->ctx, fs->store->meta, steps, step_count, name, entry,
				&task->err);

	if (began)
		*began = clock;
	if (r < 0 && r != -ENOENT)
		return r;

	struct eb_observation observation = observation_of(name, entry, r, clock);

	EB_LOCK_SCOPE(&fs->mutex);
	eb_nodes_learn(&fs->nodes, &observation);
	return r;
}

int eb_fs_read_name(struct eb_task *task, const struct eb_name *name, struct eb_entry *entry,
		    uint64_t *began)
{
	return read_along(task, NULL, 0, name, entry, began);
}

/* The directory that holds the name, unless that is the root, or unknown. */
static struct eb_node *movable_parent(const struct eb_fs *fs, const struct eb_name *name)
{
	struct eb_node *parent = eb_nodes_directory(&fs->nodes, name->directory);

	return parent == fs->nodes.root ? NULL : parent;
}

/* How we believe the name's directories are reached, the nearest first. */
static size_t steps_to(struct eb_fs *fs, const struct eb_name *name, struct eb_path_step **steps)
{
	size_t count = 0;

	EB_LOCK_SCOPE(&fs->mutex);
	for (const struct eb_node *node = movable_parent(fs, name);
	     node && node->state == EB_CURRENT && count < DEPTH_MAX;
	     node = movable_parent(fs, &node->name))
		EB_PUSH(*steps, count,
			(struct eb_path_step){ node->name, node->entry.inode, false });
	return count;
}

/* Reads a name, and checks the directories above it (L3). */
static int read_with_path(struct eb_task *task, const struct eb_name *name, struct eb_entry *entry,
			  uint64_t *began)
{
	EB_AUTO_FREE struct eb_path_step *steps = NULL;
	size_t count = steps_to(task->fs, name, &steps);
	int result = read_along(task, steps, count, name, entry, began);

	for (size_t i = 0; i < count && (result == 0 || result == -ENOENT); i++) {
		EB_CLEANUP(eb_entry_clear) struct eb_entry directory = { 0 };
		int r = steps[i].confirmed
				? 0
				: eb_fs_read_name(task, &steps[i].name, &directory, NULL);

		if (r < 0 && r != -ENOENT)
			return r;
	}
	return result;
}

static bool just_moved(const struct eb_task *task, const struct eb_node *node)
{
	return node->moved_ms && node->moved_ms > task->began_ms - MOVE_ECHO_MS;
}

static bool path_just_moved(const struct eb_task *task, const struct eb_name *name)
{
	const struct eb_node *node = movable_parent(task->fs, name);

	for (size_t depth = 0; node && depth < DEPTH_MAX; depth++) {
		if (just_moved(task, node))
			return true;
		node = movable_parent(task->fs, &node->name);
	}
	return false;
}

static int refuse(struct caller *caller, const struct eb_node *node)
{
	caller->second_walk = true;
	caller->refused = node ? node->serial : 0;
	caller->validated = 0;
	return -ESTALE;
}

int eb_fs_walk_again(struct eb_task *task, const struct eb_node *node)
{
	EB_LOCK_SCOPE(&task->fs->mutex);
	return refuse(caller_of(task), node);
}

static bool known_without_reading(const struct caller *caller, const struct eb_node *node)
{
	if (eb_node_pinned(node))
		return true;
	if (!node->trusted || caller->second_walk)
		return false;
	return !S_ISDIR(node->entry.mode) || node->timed_revision >= node->touched_revision;
}

static void answer(struct eb_task *task, const struct caller *caller, const struct eb_node *node,
		   struct fuse_entry_param *found)
{
	*found = eb_fs_describe(task->fs, node);
	if (S_ISDIR(node->entry.mode) && node->trusted && !caller->second_walk)
		found->entry_timeout = EB_DIRECTORY_NAME_LIFE;
}

static bool answer_from_memory(struct eb_task *task, const struct eb_name *name,
			       struct fuse_entry_param *found)
{
	EB_LOCK_SCOPE(&task->fs->mutex);
	struct caller *caller = caller_of(task);
	struct eb_node *node = eb_nodes_current(&task->fs->nodes, name);

	caller->validated = 0;
	if (!node || !known_without_reading(caller, node))
		return false;
	answer(task, caller, eb_node_hold(node), found);
	return true;
}

/* The name is missing here, but the caller's path may by now lead to another directory. */
static int answer_missing(struct eb_task *task, struct caller *caller, const struct eb_name *name,
			  struct fuse_entry_param *found)
{
	uint64_t hash = eb_name_hash(name);
	bool asked_twice = caller->missing == hash; /* as the kernel does of a name that it knew */

	caller->missing = caller->second_walk ? hash : 0;
	caller->ended_on = caller->second_walk || asked_twice ? hash : 0;
	if (caller->second_walk || asked_twice || !path_just_moved(task, name)) {
		caller->second_walk = false;
		return -ENOENT;
	}

	/* If the kernel is only checking a name that it knows, it takes ESTALE for a plain "no". So
	 * let it keep its node, whose open will be refused. */
	struct eb_node *known = eb_nodes_last(&task->fs->nodes, name);

	if (!known)
		return refuse(caller, NULL);
	answer(task, caller, eb_node_hold(known), found);
	return 0;
}

static int answer_from_observation(struct eb_task *task, const struct eb_observation *observation,
				   struct fuse_entry_param *found)
{
	EB_LOCK_SCOPE(&task->fs->mutex);
	struct caller *caller = caller_of(task);
	struct eb_node *node = eb_nodes_obtain(&task->fs->nodes, observation);

	if (!node)
		return answer_missing(task, caller, observation->name, found);
	if (task->thread && (caller->second_walk || !path_just_moved(task, observation->name))) {
		caller->validated = node->serial;
		caller->validated_at = eb_nodes_tick(&task->fs->nodes);
	}
	answer(task, caller, node, found);
	return 0;
}

int eb_fs_lookup_stored(struct eb_task *task, const struct eb_name *name, bool has_fallback,
			struct fuse_entry_param *found)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	uint64_t began = 0;

	if (answer_from_memory(task, name, found))
		return 0;

	int r = read_with_path(task, name, &entry, &began);

	if (r < 0 && (r != -ENOENT || has_fallback))
		return r;

	struct eb_observation observation = observation_of(name, &entry, r, began);

	return answer_from_observation(task, &observation, found);
}

static bool needs_reading(struct eb_task *task, const struct eb_node *node)
{
	EB_LOCK_SCOPE(&task->fs->mutex);
	const struct caller *caller = caller_of(task);

	if (node->state != EB_CURRENT || (node->unpublished && node->reserved))
		return false;

	/* A listing lets the kernel skip the lookup, so the word may be from an earlier walk. */
	return caller->validated != node->serial ||
	       (node->listed > caller->validated_at && !caller->second_walk);
}

static int validate(struct eb_task *task, const struct eb_node *node, bool ends_walk)
{
	EB_LOCK_SCOPE(&task->fs->mutex);
	struct caller *caller = caller_of(task);
	bool second_walk = caller->second_walk;
	bool validated = caller->validated == node->serial;
	bool stale = node->state != EB_CURRENT;

	/* Reaching the refused node again means that no name was involved: /proc/PID/fd/N. */
	if (second_walk)
		stale = stale && task->thread && !validated && caller->refused != node->serial;
	else if (validated && node->state == EB_SUPERSEDED)
		stale = node->listed > caller->validated_at;
	else
		stale = stale || just_moved(task, node) || path_just_moved(task, &node->name);
	if (stale)
		return refuse(caller, node);
	caller->validated = 0;
	caller->second_walk = second_walk && !ends_walk;
	return second_walk;
}

int eb_fs_confirm(struct eb_task *task, struct eb_node *node, bool ends_walk)
{
	if (node->kind != EB_NODE_STORED || node == task->fs->nodes.root)
		return 0;
	if (needs_reading(task, node)) {
		EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
		struct eb_name name = eb_fs_name_of(task->fs, node);
		int r = read_with_path(task, &name, &entry, NULL);

		if (r < 0 && r != -ENOENT)
			return r;
	}
	return validate(task, node, ends_walk);
}

/* Whether the name's lookup may have been answered without a check of its path (L2). */
static bool path_unchecked(struct eb_task *task, const struct eb_name *name)
{
	EB_LOCK_SCOPE(&task->fs->mutex);
	const struct eb_node *node = eb_nodes_current(&task->fs->nodes, name);

	return node && movable_parent(task->fs, name) &&
	       known_without_reading(caller_of(task), node);
}

static int check_path(struct eb_task *task, const struct eb_name *name)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	int r = path_unchecked(task, name) ? read_with_path(task, name, &entry, NULL) : 0;

	return r == -ENOENT ? 0 : r;
}

int eb_fs_confirm_paths(struct eb_task *task, const struct eb_name *from, const struct eb_name *to)
{
	int r = check_path(task, from);

	if (r == 0 && to != from)
		r = check_path(task, to);
	if (r < 0)
		return r;

	EB_LOCK_SCOPE(&task->fs->mutex);
	struct caller *caller = caller_of(task);
	bool second_walk = caller->second_walk || caller->ended_on == eb_name_hash(to);

	if (!second_walk && (path_just_moved(task, from) || path_just_moved(task, to)))
		return refuse(caller, NULL);
	caller->second_walk = false;
	caller->missing = 0;
	caller->ended_on = 0;
	return 0;
}
