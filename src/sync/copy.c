#include "sync/copy.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "store/bundle.h"
#include "store/bundle/steps.h"
#include "store/names.h"
#include "store/tree/path.h"
#include "store/write/writer.h"

#define TRIES 4
#define RETRY_MS 1000

/* What a target has at a source's path. */
struct existing {
	bool has_parent;
	struct eb_name name;
	struct eb_presence presence;
	struct eb_note note;
	struct eb_copy_record record; /* its path is NULL if there is none */
	bool edited; /* it is a bundle, whose files are no longer those of its generation */
};

struct update {
	struct eb_route *route;
	struct eb_store *target;
	const char *path;
	struct eb_sync_source *source;
	struct existing existing;
	struct eb_copy_row row;
	struct eb_error why; /* the row's detail */
};

enum decision {
	DECIDED, /* the row says how */
	UNWANTED,
	OUTDATED,
};

static void existing_clear(struct existing *existing)
{
	eb_presence_clear(&existing->presence);
	eb_note_clear(&existing->note);
	eb_copy_record_clear(&existing->record);
	*existing = (struct existing){ 0 };
}

const char *eb_route_counterpart(const struct eb_route *route)
{
	const char *named = eb_site_namespace(route->to);

	return named ? named : eb_store_namespace(route->from);
}

bool eb_route_selects(const struct eb_route *route, const struct eb_rule *rule, const char *name,
		      const struct eb_pairs *labels)
{
	if (!rule->path || !eb_rule_reaches(rule, route->to->context))
		return false;
	return rule->selector_text ? eb_selector_matches(&rule->selector, labels)
				   : strcmp(name, eb_route_counterpart(route)) == 0;
}

/* By the labels as of the target's last read. */
static bool selects_target(const struct eb_route *route, const struct eb_rule *rule,
			   struct eb_store *target)
{
	EB_CLEANUP(eb_settings_clear) struct eb_settings settings = { 0 };

	eb_namespace_copy_settings(target->ns, &settings);
	return eb_route_selects(route, rule, eb_store_namespace(target), &settings.labels);
}

static bool would_expose(const struct eb_route *route, const struct eb_rule *rule,
			 const struct eb_store *target)
{
	return eb_store_encrypted(route->from) && !eb_store_encrypted(target) &&
	       !rule->allow_plaintext;
}

static bool lacks_trust(const struct update *update)
{
	return !eb_store_encrypted(update->route->from) && eb_store_encrypted(update->target) &&
	       !eb_site_trusts_plain(update->route->to, update->path);
}

static bool is_wanted(const struct eb_route *route, const struct eb_sync_source *source,
		      struct eb_store *target)
{
	return (source->state == EB_SOURCE_PRESENT || source->state == EB_SOURCE_AWAITED) &&
	       selects_target(route, &source->rule, target);
}

static bool is_from(const struct eb_route *route, const struct eb_copy_record *record)
{
	return record->path && record->cluster_id == route->from->ns->cluster_id &&
	       strcmp(record->prefix, route->from_prefix) == 0 &&
	       strcmp(record->namespace_name, eb_store_namespace(route->from)) == 0;
}

bool eb_route_owns(const struct eb_route *route, const struct eb_copy_record *record)
{
	return is_from(route, record) && strcasecmp(record->context, route->to->context) == 0;
}

static void add_row(struct eb_route *route, struct eb_copy_row row, const char *path,
		    const char *name, const char *detail)
{
	row.path = (char *)path;
	row.context = (char *)route->to->context;
	row.detail = (char *)detail;
	snprintf(row.namespace_name, sizeof(row.namespace_name), "%s", name);
	eb_sync_report_add(route->report, row);
}

static void retry_in(struct eb_route *route, int64_t wait_ms)
{
	route->report->wait_ms = eb_sooner_wait(route->report->wait_ms, wait_ms);
}

void eb_route_fail(struct eb_route *route, const char *path, const char *name,
		   const struct eb_error *why)
{
	struct eb_copy_row row = { .state = EB_COPY_FAILED };

	if (eb_unanswered(why->code))
		row.state = EB_COPY_UNREACHABLE;
	if (why->code == EB_E_HELD || why->code == -ENOTDIR || why->code == -ELOOP)
		row.state = EB_COPY_CONFLICT;
	/* It is locked, or being created, or keeps changing. */
	if (why->code == EB_E_LOCKED || why->code == EB_E_CLAIMED ||
	    why->code == EB_E_NOT_REGULAR || why->code == EB_E_NAMESPACE_GONE ||
	    why->code == -EEXIST || why->code == -EAGAIN || eb_lost_race(why->code))
		row.state = EB_COPY_PENDING;
	if (row.state == EB_COPY_PENDING || why->code == EB_E_HELD)
		retry_in(route, RETRY_MS);
	add_row(route, row, path, name, eb_error_message(why).text);
}

static int look_for_edits(struct update *update)
{
	EB_CLEANUP(eb_stored_tree_clear) struct eb_stored_tree live = { 0 };
	EB_CLEANUP(eb_stored_tree_clear) struct eb_stored_tree written = { 0 };
	struct existing *existing = &update->existing;
	const struct eb_ctx *ctx = update->route->ctx;
	const struct eb_entry *copy = &existing->presence.entry;
	int r = eb_stored_tree_read(ctx, update->target->io, &existing->name, &live, &update->why);

	if (r == 0)
		r = eb_stored_tree_load(ctx, update->target->io, &existing->name, &copy->generation,
					copy->revision, &written, &update->why);

	EB_CLEANUP(eb_steps_clear)
	struct eb_steps steps = eb_steps_between(&live.tree, &written.tree, false);

	eb_sync_report_read(update->route->report, update->path, eb_store_namespace(update->target),
			    &existing->name, &live.tree);
	existing->edited = r < 0 || steps.count > 0;
	return r == EB_E_CORRUPT || r == -ENOENT ? 0 : r;
}

static int read_target(struct update *update, unsigned flags)
{
	struct existing *existing = &update->existing;
	struct eb_error *err = &update->why;

	existing_clear(existing);

	int r = eb_resolve(update->route->ctx, update->target->meta, update->path, flags,
			   &existing->name, err);

	if (r < 0)
		return r == -ENOENT && !flags ? 0 : r;
	existing->has_parent = true;

	/* The entry first: a record that is newer than its file fails the write, where an older one
	 * would call another agent's copy a foreign file. */
	r = eb_presence_read(update->route->ctx, update->target->meta, &existing->name,
			     &existing->presence, err);
	if (r == 0)
		r = eb_note_read(update->route->ctx, update->target->meta,
				 eb_note_key_of(&existing->name), &existing->note, err);
	eb_copy_record_decode(&existing->note, &existing->record);
	return r == 0 && existing->record.path && eb_is_bundle(&existing->presence.entry.generation)
		       ? look_for_edits(update)
		       : r;
}

static enum decision conclude_as(struct update *update, enum eb_copy_state state,
				 const char *detail)
{
	update->row.state = state;
	eb_error_set(&update->why, 0, "%s", detail);
	return DECIDED;
}

static bool is_up_to_date(const struct existing *existing, const struct eb_sync_source *source)
{
	const struct eb_entry *original = &source->presence.entry;
	uint32_t kept = S_ISDIR(original->mode) ? S_IFMT | ACCESSPERMS : S_IFMT | ALLPERMS;
	const struct eb_entry *copy = &existing->presence.entry;

	/* Any other save or rename leaves a generation with no origin. */
	return copy->generation.origin.path &&
	       copy->generation.origin.generation == original->generation.number &&
	       existing->record.generation_id == source->version && !existing->edited &&
	       copy->mode == (original->mode & kept) && copy->uid == original->uid &&
	       copy->gid == original->gid;
}

static enum decision decide_foreign(struct update *update)
{
	const struct existing *existing = &update->existing;

	if (!existing->presence.entry.mode && !existing->presence.awaited_ms)
		return OUTDATED;
	retry_in(update->route, existing->presence.awaited_ms);
	if (!existing->presence.entry.mode)
		return conclude_as(update, EB_COPY_PENDING,
				   "the file that had the name may be in the middle of a save");
	if (!existing->record.path || !eb_has_generation(&existing->presence.entry))
		return conclude_as(
			update, EB_COPY_CONFLICT,
			"something that sync did not make has the name; move or remove it");
	update->row.state = EB_COPY_CONFLICT;
	eb_error_set(&update->why, 0,
		     "it is a copy of %s in namespace %s of cluster %016" PRIx64
		     "; unset one of the two",
		     existing->record.path, existing->record.namespace_name,
		     existing->record.cluster_id);
	return DECIDED;
}

static enum decision compare(struct update *update)
{
	const struct eb_route *route = update->route;
	const struct eb_sync_source *source = update->source;
	const struct existing *existing = &update->existing;
	const struct eb_entry *copy = &existing->presence.entry;
	bool ours = is_from(route, &existing->record) &&
		    strcmp(existing->record.path, update->path) == 0 &&
		    (!copy->mode || eb_has_generation(copy));

	update->row.generation = ours ? copy->generation.origin.generation : 0;
	if (!is_wanted(route, source, update->target))
		return UNWANTED;
	if (would_expose(route, &source->rule, update->target))
		return conclude_as(update, EB_COPY_REFUSED,
				   "the source is encrypted and this namespace is not; set it with "
				   "--allow-plaintext to copy it all the same");
	if (source->state == EB_SOURCE_AWAITED) {
		retry_in(update->route, source->presence.awaited_ms);
		return conclude_as(update, EB_COPY_PENDING,
				   "the source may be in the middle of a save");
	}
	if (!ours)
		return decide_foreign(update);
	if (eb_route_owns(route, &existing->record))
		return is_up_to_date(existing, source) ? conclude_as(update, EB_COPY_CURRENT, "")
						       : OUTDATED;
	/* The rule may have come to name this cluster by another context. */
	if (eb_rule_reaches(&source->rule, existing->record.context))
		return conclude_as(update, EB_COPY_CONFLICT,
				   "another context of the rule is the same cluster; keep one");
	return OUTDATED;
}

/* Only a write is refused, so that a host without the trust does not undo one that has it. */
static enum decision decide(struct update *update)
{
	enum decision decision = compare(update);

	if (decision != OUTDATED || !lacks_trust(update))
		return decision;
	return conclude_as(update, EB_COPY_REFUSED,
			   "this namespace is encrypted and the source is not, so it could be "
			   "forged; give --trust-plain to copy it all the same");
}

static int transfer(struct update *update, struct eb_save *save)
{
	EB_AUTO(eb_reader_close) struct eb_reader *reader = NULL;
	EB_AUTO(eb_writer_free) struct eb_writer *writer = NULL;
	const struct eb_entry *original = &update->source->presence.entry;
	struct eb_error *err = &update->why;
	int r = eb_save_check(update->route->ctx, update->target->meta, save, err);

	if (r == 0)
		r = eb_reader_open_generation(update->route->ctx, update->route->from->io,
					      &update->source->name, &original->generation,
					      original->revision, &reader, err);
	if (r < 0)
		return r;
	writer = eb_writer_new(update->target->io, &save->name, NULL);
	r = eb_reader_stream(update->route->ctx, reader, eb_writer_sink,
			     &(struct eb_writer_feed){ update->route->ctx, writer }, err);
	return r < 0 ? r : eb_writer_commit(update->route->ctx, writer, save, NULL, NULL, err);
}

/* A directory's copies keep no history: see forget_copy() in store/bundle/steps.c. */
static int transfer_tree(struct update *update, const struct eb_save *save)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	const struct eb_route *route = update->route;
	struct eb_tree_source source = eb_tree_source_of(&update->source->tree);
	struct eb_path_save to = { .path = update->path, .save = *save };
	struct eb_dropping older = {
		.from = route->from, .path = update->path, .name = save->name, .all = true
	};

	to.save.kind = EB_SAVE_BUNDLE;
	to.save.attributes.set = EB_SET_UID | EB_SET_GID;

	int r = eb_save_check(route->ctx, update->target->meta, &to.save, &update->why);

	if (r == 0)
		r = eb_bundle_save(route->ctx, update->target, &to, &source, &entry, &update->why);
	if (r == 0)
		r = eb_purge_copies(route->ctx, update->target, &older, &update->why);
	retry_in(update->route, RETRY_MS); /* to learn which directories it has */
	return r;
}

/* Then the name is free, and the next try makes the copy. */
static int remove_other_kind(struct update *update)
{
	const struct existing *existing = &update->existing;
	int r = eb_remove_generation(update->route->ctx, update->target->meta, &existing->name,
				     existing->presence.entry.generation.id, NULL,
				     (struct eb_extra_plan){ 0 }, &update->why);

	return r < 0 ? r : eb_error_set(&update->why, EB_E_CONFLICT, "it is being replaced");
}

static int write_copy(struct update *update)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf encoded = { 0 };
	const struct eb_route *route = update->route;
	const struct eb_entry *original = &update->source->presence.entry;
	const struct existing *existing = &update->existing;
	struct eb_copy_record record = {
		.cluster_id = route->from->ns->cluster_id,
		.prefix = (char *)route->from_prefix,
		.namespace_name = (char *)eb_store_namespace(route->from),
		.path = (char *)update->path,
		.context = (char *)route->to->context,
		.generation_id = update->source->version,
	};
	struct eb_origin origin = { .cluster_id = record.cluster_id,
				    .path = record.path,
				    .generation = original->generation.number };

	snprintf(origin.namespace_name, sizeof(origin.namespace_name), "%s", record.namespace_name);
	eb_copy_record_encode(&record, &encoded);

	struct eb_note_change note = { existing->note.key, existing->note.revision, EB_NOTE_PUT,
				       eb_buf_span(&encoded) };
	struct eb_save save = {
		.name = existing->name,
		.expect = EB_EXPECT_ID,
		.expected = existing->presence.entry.generation.id,
		.attributes = { .set = EB_SET_MODE | EB_SET_UID | EB_SET_GID,
				.mode = original->mode & ALLPERMS,
				.uid = original->uid,
				.gid = original->gid },
		/* The source has passed the guard, and its copy is to equal it. */
		.guard = existing->presence.entry.generation.origin.path ? EB_GUARD_NOTHING
									 : EB_GUARD_STATES,
		.origin = &origin,
		.extra = eb_note_plan(&note),
	};
	int r = S_ISDIR(original->mode) ? transfer_tree(update, &save) : transfer(update, &save);

	if (r < 0)
		return r;
	update->row.written = true;
	update->row.generation = origin.generation;
	return (int)conclude_as(update, EB_COPY_CURRENT, "");
}

static const char *what_is_due(const struct update *update)
{
	const struct eb_entry *copy = &update->existing.presence.entry;

	if (!copy->mode)
		return "it has yet to be copied";
	return copy->generation.origin.path && !update->existing.edited ? "it is out of date"
									: "it has been edited";
}

/* Returns a decision other than OUTDATED, or an error. */
static int try_update(struct update *update)
{
	struct eb_route *route = update->route;
	int r = read_target(update, 0);

	if (r == 0)
		r = (int)decide(update);
	if (r != OUTDATED)
		return r;
	if (route->dry_run)
		return (int)conclude_as(update, EB_COPY_PENDING, what_is_due(update));
	r = route->use_recorded ? 0
				: eb_sync_record_use(route->ctx, route->from, route->to->context,
						     true, &update->why);
	route->use_recorded = r == 0;
	if (r == 0 && !update->existing.has_parent)
		r = read_target(update, eb_make_parents_for(update->source->presence.entry.mode));
	if (r == 0)
		r = eb_sync_source_read(route->ctx, route->from, update->path, update->source,
					&update->why); /* S3 */
	if (r == 0)
		r = (int)decide(update);
	if (r != OUTDATED)
		return r;

	uint32_t copy_mode = update->existing.presence.entry.mode;

	return copy_mode && S_ISDIR(copy_mode) != S_ISDIR(update->source->presence.entry.mode)
		       ? remove_other_kind(update)
		       : write_copy(update);
}

int eb_copy_update(struct eb_route *route, struct eb_store *target, const char *path,
		   struct eb_sync_source *source, struct eb_name *name)
{
	struct update update = { .route = route, .target = target, .path = path, .source = source };
	int r = EB_E_CONFLICT;

	for (int i = 0; (eb_lost_race(r) || r == EB_E_CHUNKS_LOST) && i < TRIES; i++)
		r = try_update(&update);
	*name = update.existing.name;
	eb_sync_report_read(route->report, path, eb_store_namespace(target), name, NULL);

	bool has_copy = r == DECIDED && update.row.state != EB_COPY_REFUSED &&
			(!update.existing.presence.entry.mode ||
			 eb_has_generation(&update.existing.presence.entry));

	existing_clear(&update.existing);
	if (r == DECIDED)
		add_row(route, update.row, path, eb_store_namespace(target),
			eb_error_message(&update.why).text);
	if (r < 0)
		eb_route_fail(route, path, eb_store_namespace(target), &update.why);
	return eb_unanswered(r) ? r : has_copy;
}

/* Returns 1 if the path leads to this name. */
static int leads_to(const struct eb_ctx *ctx, struct eb_store *target, const char *path,
		    const struct eb_name *name, struct eb_error *err)
{
	struct eb_name proper;
	int r = eb_resolve(ctx, target->meta, path, EB_RESOLVE_REMOVED, &proper, err);

	if (r < 0)
		return r == -ENOENT || r == -ENOTDIR ? 0 : r;
	return eb_name_equal(&proper, name);
}

/* Returns 1 if the source is still to have a copy under this name. */
static int belongs(const struct eb_route *route, struct eb_store *target, const char *path,
		   const struct eb_name *name, struct eb_error *err)
{
	EB_CLEANUP(eb_sync_source_clear) struct eb_sync_source source = { 0 };
	int r = eb_sync_source_read(route->ctx, route->from, path, &source, err);

	if (r < 0 || !is_wanted(route, &source, target) ||
	    would_expose(route, &source.rule, target))
		return r;
	return leads_to(route->ctx, target, path, name, err);
}

static int try_retire(struct eb_route *route, struct eb_store *target, const struct eb_note *note,
		      const char *path, struct eb_error *err)
{
	EB_CLEANUP(eb_presence_clear) struct eb_presence presence = { 0 };
	struct eb_note_change change = { note->key, note->revision, EB_NOTE_DELETE, { 0 } };
	const char *name = eb_store_namespace(target);
	int r = eb_presence_read(route->ctx, target->meta, &note->name, &presence, err);
	bool is_copy = eb_has_generation(&presence.entry);

	/* What is no file is no edit of our copy, and whatever replaces it will not be one. */
	if (r == 0 && (is_copy || !presence.entry.mode))
		r = belongs(route, target, path, &note->name, err); /* S3 */
	if (r != 0)
		return r;
	r = leads_to(route->ctx, target, path, &note->name, err);
	if (r < 0)
		return r;

	bool has_moved = r == 0;

	/* Nor is what has been saved over a copy that left its path along with its directory. */
	if (has_moved && !presence.entry.generation.origin.path)
		is_copy = false;
	if (route->dry_run && is_copy)
		add_row(route, (struct eb_copy_row){ .state = EB_COPY_PENDING }, path, name,
			"it has yet to be removed");
	if (route->dry_run)
		return 1;
	change.action = is_copy ? EB_NOTE_KEEP : EB_NOTE_DELETE; /* a removal ends it */
	r = is_copy ? eb_remove_generation(route->ctx, target->meta, &note->name,
					   presence.entry.generation.id, NULL,
					   eb_note_plan(&change), err)
		    : eb_note_apply(route->ctx, target->meta, &change, err);
	if (r == 0 && is_copy)
		add_row(route, (struct eb_copy_row){ .state = EB_COPY_REMOVED }, path, name, "");
	if (r < 0 || !(has_moved || S_ISDIR(presence.entry.mode)))
		return r;

	/* No later purge would find its history there. */
	struct eb_dropping dropping = {
		.from = route->from, .path = path, .name = note->name, .all = true
	};

	return eb_purge_copies(route->ctx, target, &dropping, err);
}

int eb_copy_retire(struct eb_route *route, struct eb_store *target, const struct eb_note *note,
		   const struct eb_copy_record *record)
{
	struct eb_error why = { 0 };
	int r = try_retire(route, target, note, record->path, &why);

	eb_sync_report_read(route->report, record->path, eb_store_namespace(target), &note->name,
			    NULL);
	if (r >= 0)
		return r;
	/* Someone else got there first: most likely another agent, with the same in mind. */
	if (eb_lost_race(r) || r == -ENOENT)
		retry_in(route, RETRY_MS);
	else
		eb_route_fail(route, record->path, eb_store_namespace(target), &why);
	return eb_unanswered(r) ? r : 1;
}

int eb_copy_purge(struct eb_route *route, struct eb_store *target, struct eb_purge *purge)
{
	const char *path = purge->past.path;
	struct eb_dropping dropping = { .from = route->from,
					.path = path,
					.dry_run = route->dry_run };
	struct eb_error why = { 0 };
	int r = eb_resolve(route->ctx, target->meta, path, EB_RESOLVE_REMOVED, &dropping.name,
			   &why);

	if (r == -ENOENT || r == -ENOTDIR || r == -ELOOP)
		return 0;
	if (r == 0)
		r = eb_purge_copies(route->ctx, target, &dropping, &why);
	eb_sync_report_read(route->report, path, eb_store_namespace(target), &dropping.name, NULL);
	purge->unfinished |= r < 0 || dropping.current_stays;
	if (r < 0)
		eb_route_fail(route, path, eb_store_namespace(target), &why);
	else if (dropping.found)
		add_row(route,
			(struct eb_copy_row){ .state = route->dry_run ? EB_COPY_PENDING
								      : EB_COPY_REMOVED },
			path, eb_store_namespace(target),
			route->dry_run ? "its history has yet to be purged"
				       : "its history is purged");
	return eb_unanswered(r) ? r : 0;
}
