#include "fuse/model/node.h"

#include <inttypes.h>

#include "base/sequence.h"
#include "base/system.h"

static struct eb_span name_key(const struct eb_name *name)
{
	return eb_span_of(name, offsetof(struct eb_name, text) + strlen(name->text));
}

static struct eb_span number_key(const uint64_t *number)
{
	return eb_span_of(number, sizeof(*number));
}

uint64_t eb_name_hash(const struct eb_name *name)
{
	uint64_t hash = name->directory;

	for (const char *at = name->text; *at; at++)
		hash = eb_sequence_next(&hash) ^ (uint8_t)*at;
	return eb_sequence_next(&hash);
}

uint64_t eb_nodes_tick(struct eb_nodes *nodes)
{
	return ++nodes->clock;
}

bool eb_node_pinned(const struct eb_node *node)
{
	return node->reserved || node->committing;
}

static bool is_stored_directory(const struct eb_node *node)
{
	return node->kind == EB_NODE_STORED && S_ISDIR(node->entry.mode);
}

static struct eb_node *first_of_inode(const struct eb_nodes *nodes, uint64_t inode)
{
	return eb_map_get(&nodes->by_inode, number_key(&inode));
}

static void index_entry(struct eb_nodes *nodes, struct eb_node *node)
{
	node->sibling = eb_map_put(&nodes->by_inode, number_key(&node->entry.inode), node);
	if (is_stored_directory(node))
		eb_map_put(&nodes->by_directory, number_key(&node->entry.directory), node);
}

static void unindex_entry(struct eb_nodes *nodes, struct eb_node *node)
{
	struct eb_node *first = first_of_inode(nodes, node->entry.inode);
	struct eb_node **link = &first;

	while (*link != node)
		link = &(*link)->sibling;
	*link = node->sibling;
	if (first)
		eb_map_put(&nodes->by_inode, number_key(&node->entry.inode), first);
	else
		eb_map_remove(&nodes->by_inode, number_key(&node->entry.inode));
	if (eb_nodes_directory(nodes, node->entry.directory) == node)
		eb_map_remove(&nodes->by_directory, number_key(&node->entry.directory));
}

static void unindex_name(struct eb_nodes *nodes, const struct eb_node *node)
{
	if (eb_nodes_last(nodes, &node->name) == node)
		eb_map_remove(&nodes->by_name, name_key(&node->name));
}

static struct eb_node *add_node(struct eb_nodes *nodes, enum eb_node_kind kind,
				const struct eb_name *name, const struct eb_entry *entry)
{
	struct eb_node *node = EB_NEW(struct eb_node);

	node->serial = eb_nodes_tick(nodes);
	node->kind = kind;
	node->name = *name;
	eb_entry_copy(&node->entry, entry);
	index_entry(nodes, node);
	node->shown_inode = node->sibling ? node->sibling->shown_inode : entry->inode;
	return node;
}

static void free_node(struct eb_node *node)
{
	eb_entry_clear(&node->entry);
	free(node);
}

void eb_nodes_init(struct eb_nodes *nodes, const struct eb_entry *root)
{
	static const struct eb_name itself;

	memset(nodes, 0, sizeof(*nodes));
	nodes->root = eb_node_hold(add_node(nodes, EB_NODE_STORED, &itself, root));
	eb_node_bind(nodes, nodes->root, &itself);
}

static void free_siblings(void *first)
{
	for (struct eb_node *node = first, *next; node; node = next) {
		next = node->sibling;
		free_node(node);
	}
}

void eb_nodes_clear(struct eb_nodes *nodes)
{
	eb_map_clear(&nodes->by_name);
	eb_map_clear(&nodes->by_directory);
	eb_map_clear_with(&nodes->by_inode, free_siblings);
}

struct eb_node *eb_node_hold(struct eb_node *node)
{
	if (node)
		node->references++;
	return node;
}

void eb_node_drop(struct eb_nodes *nodes, struct eb_node *node, uint64_t references)
{
	if (!node || node == nodes->root)
		return;
	node->references -= references;
	if (node->references > 0)
		return;
	unindex_name(nodes, node);
	unindex_entry(nodes, node);
	free_node(node);
}

struct eb_node *eb_nodes_last(const struct eb_nodes *nodes, const struct eb_name *name)
{
	return eb_map_get(&nodes->by_name, name_key(name));
}

struct eb_node *eb_nodes_current(const struct eb_nodes *nodes, const struct eb_name *name)
{
	struct eb_node *node = eb_nodes_last(nodes, name);

	return node && node->state == EB_CURRENT ? node : NULL;
}

struct eb_node *eb_nodes_directory(const struct eb_nodes *nodes, uint64_t directory)
{
	return eb_map_get(&nodes->by_directory, number_key(&directory));
}

char *eb_nodes_path(const struct eb_nodes *nodes, const struct eb_name *name)
{
	char *path = eb_strdup(name->text);

	while (name && name->directory > EB_ROOT_DIRECTORY && strlen(path) < EB_PATH_MAX) {
		const struct eb_node *parent = eb_nodes_directory(nodes, name->directory);
		EB_AUTO_FREE char *below = path;

		path = parent ? eb_format("%s/%s", parent->name.text, below)
			      : eb_format("(directory %" PRIx64 ")/%s", name->directory, below);
		name = parent ? &parent->name : NULL;
	}
	return path;
}

static void supersede(struct eb_node *node)
{
	if (node->state == EB_CURRENT && is_stored_directory(node))
		node->moved_ms = eb_monotonic_ms();
	node->state = EB_SUPERSEDED;
	node->trusted = false;
}

void eb_node_bind(struct eb_nodes *nodes, struct eb_node *node, const struct eb_name *name)
{
	struct eb_node *current = eb_nodes_current(nodes, name);

	if (current && current != node)
		supersede(current);
	unindex_name(nodes, node);
	node->name = *name;
	node->state = EB_CURRENT;
	eb_map_put(&nodes->by_name, name_key(name), node);
}

static void detach(struct eb_nodes *nodes, struct eb_node *node, enum eb_node_state state)
{
	unindex_name(nodes, node);
	node->state = state;
	node->trusted = false;
	node->unpublished = false;
	node->reserved = false;
}

void eb_node_withdraw(struct eb_nodes *nodes, struct eb_node *node)
{
	detach(nodes, node, EB_WITHDRAWN);
}

void eb_node_unlink(struct eb_nodes *nodes, struct eb_node *node)
{
	for (struct eb_node *same = first_of_inode(nodes, node->entry.inode); same;
	     same = same->sibling)
		detach(nodes, same, EB_UNLINKED);
}

static bool knows_better(const struct eb_node *node, const struct eb_observation *observation)
{
	return node->learned > observation->began &&
	       node->revision > observation->revision; /* N4 */
}

static bool stands_for(const struct eb_node *node, const struct eb_entry *entry)
{
	return entry && node->entry.inode == entry->inode &&
	       (node->entry.mode & S_IFMT) == (entry->mode & S_IFMT) &&
	       node->entry.generation.id == entry->generation.id;
}

bool eb_nodes_outdated(const struct eb_nodes *nodes, const struct eb_observation *observation)
{
	return nodes->last_change[eb_name_hash(observation->name) % EB_CHANGE_BUCKETS] >
	       observation->revision;
}

static void note_revision(struct eb_nodes *nodes, struct eb_node *node,
			  const struct eb_observation *observation)
{
	node->revision = observation->revision;
	node->learned = eb_nodes_tick(nodes);
}

static void take_entry(struct eb_nodes *nodes, struct eb_node *node,
		       const struct eb_observation *observation)
{
	struct eb_entry old = node->entry;

	/* The watch repeats what we have, such as our own mkdir. */
	if (S_ISDIR(old.mode) && !observation->began && observation->revision == node->revision &&
	    observation->revision <= node->timed_revision)
		return;
	node->entry = (struct eb_entry){ 0 };
	eb_entry_copy(&node->entry, observation->entry);
	node->entry.revision = observation->revision;
	eb_entry_clear(&old);
	note_revision(nodes, node, observation);

	/* The watch may know less of a directory's mtime than a read does. */
	node->timed_revision = observation->began ? observation->revision : 0;
	if (!observation->began)
		node->touched_revision = observation->revision;
}

static void bind_by_observation(struct eb_nodes *nodes, struct eb_node *node,
				const struct eb_observation *observation)
{
	eb_node_bind(nodes, node, observation->name);
	node->trusted = nodes->live &&
			(!observation->began || observation->began > nodes->live_since) &&
			!eb_nodes_outdated(nodes, observation); /* N5 */
}

static void follow_rename(struct eb_nodes *nodes, struct eb_node *node,
			  const struct eb_observation *observation)
{
	bool stays_current = node->state == EB_CURRENT && eb_node_pinned(node);

	if (node->state == EB_CURRENT)
		supersede(node);
	unindex_name(nodes, node);
	node->name = *observation->name;
	node->moved_ms = eb_monotonic_ms(); /* the kernel may still reach it by its old name */
	note_revision(nodes, node, observation);
	if (stays_current && !eb_nodes_current(nodes, observation->name))
		eb_node_bind(nodes, node, observation->name);
}

static void tell_node_of_its_file(struct eb_nodes *nodes, struct eb_node *node,
				  const struct eb_observation *observation)
{
	if (node->state == EB_UNLINKED || node->unpublished || knows_better(node, observation))
		return;
	if (!eb_name_equal(&node->name, observation->name))
		follow_rename(nodes, node, observation); /* N3 */
	if (node->state == EB_WITHDRAWN || node->committing ||
	    !stands_for(node, observation->entry))
		return;
	if (node->edited)
		note_revision(nodes, node, observation);
	else
		take_entry(nodes, node, observation);

	const struct eb_node *current = eb_nodes_current(nodes, observation->name);

	if (!current || current == node)
		bind_by_observation(nodes, node, observation);
}

static void note_change(struct eb_nodes *nodes, const struct eb_observation *observation)
{
	int64_t *last = &nodes->last_change[eb_name_hash(observation->name) % EB_CHANGE_BUCKETS];

	if (observation->change)
		*last = EB_MAX(*last, observation->revision);
}

void eb_nodes_learn(struct eb_nodes *nodes, const struct eb_observation *observation)
{
	struct eb_node *current = eb_nodes_current(nodes, observation->name);

	note_change(nodes, observation);
	if (current && !knows_better(current, observation) &&
	    !stands_for(current, observation->entry)) {
		current->trusted = false;
		if (!eb_node_pinned(current) && current != nodes->root &&
		    (observation->entry || !current->unpublished)) { /* N6 */
			supersede(current);
			note_revision(nodes, current, observation);
		}
	}
	if (!observation->entry)
		return;
	for (struct eb_node *node = first_of_inode(nodes, observation->entry->inode); node;
	     node = node->sibling)
		tell_node_of_its_file(nodes, node, observation);
}

struct eb_node *eb_nodes_obtain(struct eb_nodes *nodes, const struct eb_observation *observation)
{
	eb_nodes_learn(nodes, observation);

	struct eb_node *node = eb_nodes_current(nodes, observation->name);

	if (node || !observation->entry)
		return eb_node_hold(node);
	if (S_ISDIR(observation->entry->mode)) {
		node = eb_nodes_directory(nodes, observation->entry->directory);
		if (node && node->state != EB_UNLINKED && stands_for(node, observation->entry))
			return eb_node_hold(node); /* N2: it has moved on since the observation */
	}
	node = add_node(nodes, EB_NODE_STORED, observation->name, observation->entry);
	node->entry.revision = observation->revision;
	node->timed_revision = observation->revision;
	note_revision(nodes, node, observation);
	bind_by_observation(nodes, node, observation);
	return eb_node_hold(node);
}

struct eb_node *eb_nodes_add_unpublished(struct eb_nodes *nodes, const struct eb_name *name,
					 const struct eb_entry *entry)
{
	struct eb_node *node = add_node(nodes, EB_NODE_STORED, name, entry);

	node->unpublished = true;
	node->edited = true;
	eb_node_bind(nodes, node, name);
	return eb_node_hold(node);
}

struct eb_node *eb_nodes_obtain_virtual(struct eb_nodes *nodes, enum eb_node_kind kind,
					const struct eb_name *name, const struct eb_entry *entry)
{
	struct eb_node *node = first_of_inode(nodes, entry->inode);

	if (!node || node->kind != kind)
		return eb_node_hold(add_node(nodes, kind, name, entry));
	eb_entry_clear(&node->entry);
	eb_entry_copy(&node->entry, entry);
	return eb_node_hold(node);
}

void eb_node_advance(struct eb_nodes *nodes, struct eb_node *node,
		     const struct eb_observation *observation)
{
	bool renamed_since = node->entry.inode == observation->entry->inode &&
			     knows_better(node, observation) &&
			     !eb_name_equal(&node->name, observation->name);

	unindex_entry(nodes, node);
	take_entry(nodes, node, observation);
	index_entry(nodes, node);
	node->edited = false;
	node->unpublished = false;
	node->reserved = false;
	node->trusted = false;
	note_change(nodes, observation);
	if (renamed_since)
		return;

	const struct eb_node *current = eb_nodes_current(nodes, observation->name);

	if (!current || current == node ||
	    !(eb_node_pinned(current) || knows_better(current, observation))) {
		bind_by_observation(nodes, node, observation);
		return;
	}
	unindex_name(nodes, node);
	node->name = *observation->name;
	node->state = EB_SUPERSEDED;
}

void eb_node_touch(struct eb_node *node, int64_t time_ns, int64_t revision)
{
	node->touched_revision = revision;
	if (time_ns == 0 || revision <= node->timed_revision)
		return;
	node->entry.mtime_ns = time_ns;
	node->entry.ctime_ns = EB_MAX(node->entry.ctime_ns, time_ns);
	node->timed_revision = revision;
}

void eb_nodes_watch_lost(struct eb_nodes *nodes)
{
	struct eb_map_cursor cursor = { 0 };

	nodes->live = false;
	while (eb_map_next(&nodes->by_inode, &cursor)) {
		for (struct eb_node *node = cursor.value; node; node = node->sibling)
			node->trusted = false;
	}
}

void eb_nodes_watch_live(struct eb_nodes *nodes, int64_t revision)
{
	struct eb_map_cursor cursor = { 0 };

	eb_nodes_watch_lost(nodes);
	nodes->live = true;
	nodes->live_since = eb_nodes_tick(nodes);
	memset(nodes->last_change, 0, sizeof(nodes->last_change));

	/* If etcd was restored, a revision from before must not outrank what the watch reports. */
	while (eb_map_next(&nodes->by_inode, &cursor)) {
		for (struct eb_node *node = cursor.value; node; node = node->sibling) {
			node->revision = EB_MIN(node->revision, revision);
			node->touched_revision = 0;
			node->timed_revision = 0;
		}
	}
}
