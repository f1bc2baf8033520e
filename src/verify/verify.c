/* verify.c - walk the tree at one revision, then look for the records that the walk did not reach.
 */
#include "verify/verify.h"

#include <errno.h>
#include <string.h>

#include "store/bundle/finish.h"
#include "store/format/sealed.h"
#include "store/tree/hold_edges.h"
#include "store/tree/path.h"
#include "verify/repair.h"
#include "verify/survey.h"

#define PAGE 128

/* Results are kept, so each try after a compaction has less to read. */
#define TRIES 20

struct directory {
	uint64_t id;
	char *path;
	bool removed;
};

/* What is known of one name while its directory is being read. */
struct finding {
	struct eb_damage damage; /* reason is NULL while all is well */
	uint64_t current_id;	 /* of the entry's generation, until the history shows it too */
};

struct walk {
	const struct eb_keyspace *keys;
	struct eb_checker *checker;
	struct eb_verify_report *report;
	struct eb_survey survey;

	struct directory *waiting;
	size_t waiting_count;
	struct eb_map reached; /* a set of directory ids */

	const struct directory *directory; /* being read */
	struct eb_map findings;		   /* by name, in that directory */
	struct finding *owner;		   /* of the older generations being read */
};

static void damage_clear(struct eb_damage *damage)
{
	free(damage->path);
	free(damage->reason);
	free(damage->generations);
}

static void finding_free(void *finding)
{
	damage_clear(&((struct finding *)finding)->damage);
	free(finding);
}

static void walk_clear(struct walk *walk)
{
	for (size_t i = 0; i < walk->waiting_count; i++)
		free(walk->waiting[i].path);
	free(walk->waiting);
	eb_survey_clear(&walk->survey);
	eb_map_clear(&walk->reached);
	eb_map_clear_with(&walk->findings, finding_free);
}

void eb_verify_report_clear(struct eb_verify_report *report)
{
	for (size_t i = 0; i < report->damage_count; i++)
		damage_clear(&report->damage[i]);
	free(report->damage);
	*report = (struct eb_verify_report){ 0 };
}

static void report_key(struct walk *walk, const char *key, const char *reason)
{
	EB_PUSH(walk->report->damage, walk->report->damage_count,
		(struct eb_damage){ .path = eb_strdup(key), .reason = eb_strdup(reason) });
}

static struct finding *finding_for(struct walk *walk, const struct eb_name *name)
{
	struct finding *finding = eb_map_get(&walk->findings, eb_span_text(name->text));
	const char *parent = walk->directory->path;

	if (!finding) {
		finding = EB_NEW(struct finding);
		finding->damage.path =
			eb_format("%s%s%s", parent, *parent && *name->text ? "/" : "", name->text);
		eb_map_put(&walk->findings, eb_span_text(name->text), finding);
	}
	return finding;
}

static void blame(struct finding *finding, bool current, const char *reason)
{
	finding->damage.current |= current;
	if (!finding->damage.reason)
		finding->damage.reason = eb_strdup(reason);
}

static void blame_generation(struct finding *finding, uint64_t number, bool current,
			     const char *reason)
{
	struct eb_damage *damage = &finding->damage;

	blame(finding, current, reason);
	if (damage->generation_count == 0 || damage->generations[0] != number)
		EB_PUSH(damage->generations, damage->generation_count, number);
}

/* False if the directory was reached by another way already. */
static bool enqueue(struct walk *walk, uint64_t id, const char *path, bool removed)
{
	if (eb_map_has(&walk->reached, eb_span_of(&id, sizeof(id))))
		return false;
	eb_map_put(&walk->reached, eb_span_of(&id, sizeof(id)), NULL);
	EB_PUSH(walk->waiting, walk->waiting_count,
		(struct directory){ id, eb_strdup(path), removed });
	return true;
}

static int get(const struct walk *walk, const char *key, struct eb_reply **reply,
	       struct eb_error *err)
{
	return eb_etcd_get(walk->checker->ctx, walk->checker->meta->ns->etcd,
			   (struct eb_get){ .key = key, .revision = walk->checker->revision },
			   reply, err);
}

static int scan(struct walk *walk, const char *prefix, eb_kv_visitor *visit, struct eb_error *err)
{
	return eb_etcd_scan(walk->checker->ctx, walk->checker->meta->ns->etcd, prefix, PAGE,
			    &walk->checker->revision, visit, walk, err);
}

static int check_directory(struct walk *walk, const struct eb_name *name, uint64_t id,
			   struct finding *finding, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_error why = { 0 };
	struct eb_name place;
	int r = get(walk, eb_key_number(walk->keys, EB_AREA_PLACE, id).text, &reply, err);

	if (r < 0)
		return r;
	if (!enqueue(walk, id, finding->damage.path, false))
		blame(finding, true, "the directory is also at another path, or inside itself");
	else if (!eb_reply_kv(reply, 0))
		blame(finding, true, "the record of the directory's place is missing");
	else if (eb_open_place(walk->keys, eb_reply_kv(reply, 0), &place, &why) < 0)
		blame(finding, true, why.cause);
	else if (!eb_name_equal(&place, name))
		blame(finding, true, "the record of the directory's place names another");
	return 0;
}

static bool name_of(struct walk *walk, const char *area, const struct eb_kv *kv,
		    struct eb_name *name)
{
	if (eb_key_parse_name(eb_key_within(walk->keys, area, kv->key), name, NULL))
		return true;
	report_key(walk, kv->key, "the key holds no valid name");
	return false;
}

static int visit_entry(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct walk *walk = context;
	struct eb_error why = { 0 };
	const char *reason = NULL;
	struct eb_name name;

	if (!name_of(walk, EB_AREA_ENTRY, kv, &name))
		return 0;

	struct finding *finding = finding_for(walk, &name);

	if (walk->directory->removed)
		blame(finding, true, "it lies in a directory that no path leads to");
	if (eb_open_entry(walk->keys, kv, &entry, &why) < 0) {
		blame(finding, true, why.cause);
		return 0;
	}

	int r = S_ISDIR(entry.mode) && name.directory != 0
			? check_directory(walk, &name, entry.directory, finding, err)
			: 0;

	if (r < 0 || !eb_has_generation(&entry))
		return r;
	r = eb_check_ref(walk->checker, &entry.generation.root, &reason, err);
	walk->report->files += S_ISREG(entry.mode);
	finding->current_id = entry.generation.id;
	if (reason)
		blame_generation(finding, entry.generation.number, true, reason);
	else
		finding->damage.last_good = entry.generation.number;
	return r;
}

static int check_generation(struct walk *walk, struct finding *finding,
			    const struct eb_generation *generation, struct eb_error *err)
{
	const char *reason = NULL;
	int r = eb_check_ref(walk->checker, &generation->root, &reason, err);

	walk->report->generations++;
	if (reason)
		blame_generation(finding, generation->number, false, reason);
	else
		finding->damage.last_good = EB_MAX(finding->damage.last_good, generation->number);
	return r;
}

static int visit_older(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_generation_clear) struct eb_generation generation = { 0 };
	struct walk *walk = context;
	struct eb_error why = { 0 };

	if (eb_open_generation(walk->keys, kv, &generation, &why) == 0)
		return check_generation(walk, walk->owner, &generation, err);
	blame(walk->owner, false, why.cause);
	return 0;
}

static int visit_history(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	struct walk *walk = context;
	struct eb_error why = { 0 };
	struct eb_name name;

	if (!name_of(walk, EB_AREA_HISTORY, kv, &name))
		return 0;

	struct finding *finding = finding_for(walk, &name);

	if (eb_open_history(walk->keys, kv, &history, &why) < 0) {
		blame(finding, false, why.cause);
		return 0;
	}
	if (history.removed_directory)
		enqueue(walk, history.removed_directory, finding->damage.path, true);
	if (history.count > 0 && history.generations[0].id == finding->current_id)
		finding->current_id = 0;

	int r = 0;

	for (size_t i = 0; r == 0 && i < history.count; i++)
		r = check_generation(walk, finding, &history.generations[i], err);
	if (r < 0 || history.id == 0)
		return r;
	if (walk->survey.is_clean && !finding->damage.reason && !finding->current_id) {
		walk->report->generations += eb_survey_older(&walk->survey, history.id);
		return 0;
	}
	walk->owner = finding;
	return scan(walk, eb_key_in_directory(walk->keys, EB_AREA_GENERATION, history.id).text,
		    visit_older, err);
}

static int newest_first(const void *a, const void *b)
{
	return (*(const uint64_t *)a < *(const uint64_t *)b) -
	       (*(const uint64_t *)a > *(const uint64_t *)b);
}

static void report_findings(struct walk *walk)
{
	for (struct eb_map_cursor cursor = { 0 }; eb_map_next(&walk->findings, &cursor);) {
		struct finding *finding = cursor.value;

		if (finding->current_id)
			blame(finding, false, "its history does not hold its current generation");
		if (!finding->damage.reason)
			continue;
		if (finding->damage.generation_count > 1)
			qsort(finding->damage.generations, finding->damage.generation_count,
			      sizeof(uint64_t), newest_first);
		EB_PUSH(walk->report->damage, walk->report->damage_count, finding->damage);
		finding->damage = (struct eb_damage){ 0 };
	}
	eb_map_clear_with(&walk->findings, finding_free);
}

static int read_waiting(struct walk *walk, struct eb_error *err)
{
	int r = 0;

	while (r == 0 && walk->waiting_count > 0) {
		struct directory directory = walk->waiting[--walk->waiting_count];

		walk->directory = &directory;
		r = scan(walk, eb_key_in_directory(walk->keys, EB_AREA_ENTRY, directory.id).text,
			 visit_entry, err);
		if (r == 0)
			r = scan(
				walk,
				eb_key_in_directory(walk->keys, EB_AREA_HISTORY, directory.id).text,
				visit_history, err);
		report_findings(walk);
		walk->directory = NULL;
		free(directory.path);
	}
	return r;
}

/* Reads the directory of any entry or history that the walk from the root has missed. */
static int visit_unreached(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct walk *walk = context;
	const char *within = eb_key_within(walk->keys, EB_AREA_ENTRY, kv->key);
	char digits[17] = "";
	uint64_t id = 0;

	if (!within)
		within = eb_key_within(walk->keys, EB_AREA_HISTORY, kv->key);
	if (within && strcspn(within, "/") == sizeof(digits) - 1 && strchr(within, '/'))
		memcpy(digits, within, sizeof(digits) - 1);
	if (!eb_key_parse_number(digits, &id)) {
		report_key(walk, kv->key, "the key holds no valid name");
		return 0;
	}

	EB_AUTO_FREE char *path = eb_format("(removed %s)", digits);

	return enqueue(walk, id, path, true) ? read_waiting(walk, err) : 0;
}

static int visit_pin(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct walk *walk = context;
	struct eb_error why = { 0 };
	struct eb_chunk_ref root;

	(void)err;
	if (eb_open_pin(walk->keys, kv, &root, &why) < 0)
		report_key(walk, kv->key, eb_error_message(&why).text);
	return 0;
}

static int visit_edge(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct walk *walk = context;
	const char *fault = NULL;
	int r = eb_edge_check(walk->checker->ctx, walk->checker->meta, kv, walk->checker->revision,
			      &fault, err);

	if (fault)
		report_key(walk, kv->key, fault);
	return r;
}

static int walk_namespace(struct walk *walk, struct eb_error *err)
{

	/* Directory 0 holds nothing but the root's own entry. */
	enqueue(walk, 0, "/", false);
	enqueue(walk, EB_ROOT_DIRECTORY, "", false);
	int r = eb_survey_make(walk->checker, &walk->survey, err);

	if (r == 0)
		r = read_waiting(walk, err);
	if (r == 0)
		r = scan(walk, eb_key(walk->keys, EB_AREA_ENTRY).text, visit_unreached, err);
	if (r == 0)
		r = scan(walk, eb_key(walk->keys, EB_AREA_HISTORY).text, visit_unreached, err);
	if (r == 0)
		r = scan(walk, eb_key(walk->keys, EB_AREA_PIN).text, visit_pin, err);
	if (r == 0)
		r = scan(walk, eb_key(walk->keys, EB_AREA_HOLD).text, visit_edge, err);
	return r < 0 ? r : eb_repair_strays(walk->checker, &walk->report->stray_chunks, err);
}

static int visit_one(struct walk *walk, const char *area, const struct eb_name *name,
		     eb_kv_visitor *visit, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	int r = get(walk, eb_key_name(walk->keys, area, name).text, &reply, err);

	return r == 0 && eb_reply_kv(reply, 0) ? visit(eb_reply_kv(reply, 0), walk, err) : r;
}

static int walk_name(struct walk *walk, const struct eb_name *name, struct eb_error *err)
{
	EB_AUTO_FREE char *path = NULL;
	int r = eb_path_of(walk->checker->ctx, walk->checker->meta, name, &path, err);

	if (r < 0)
		return r;

	char *slash = strrchr(path, '/');
	struct directory parent = { .id = name->directory, .path = path };

	*(slash ? slash : path) = '\0';
	walk->directory = &parent;
	r = visit_one(walk, EB_AREA_ENTRY, name, visit_entry, err);
	if (r == 0)
		r = visit_one(walk, EB_AREA_HISTORY, name, visit_history, err);
	if (r == 0 && walk->findings.count == 0)
		r = eb_error_set(err, -ENOENT, "no such file or directory");
	report_findings(walk);
	walk->directory = NULL;
	return r < 0 ? r : read_waiting(walk, err);
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(((const struct eb_damage *)a)->path, ((const struct eb_damage *)b)->path);
}

int eb_verify(const struct eb_ctx *ctx, struct eb_meta *meta,
	      const struct eb_verify_options *options, struct eb_verify_report *report,
	      struct eb_error *err)
{
	struct eb_verify_options chosen = options ? *options : (struct eb_verify_options){ 0 };
	EB_CLEANUP(eb_checker_clear)
	struct eb_checker checker = { .ctx = ctx, .meta = meta, .options = &chosen };
	int r = EB_E_COMPACTED;

	if (chosen.name && chosen.name->directory == 0)
		chosen.name = NULL;
	*report = (struct eb_verify_report){ 0 };
	for (int try = 0; r == EB_E_COMPACTED && try < TRIES; try++) {
		EB_CLEANUP(walk_clear)
		struct walk walk = { .keys = &meta->ns->keys,
				     .checker = &checker,
				     .report = report };

		eb_verify_report_clear(report);
		r = eb_publication_settle(ctx, meta, err);
		if (r == 0)
			r = eb_revision_now(ctx, meta->ns, &checker.revision, err);
		if (r == 0)
			r = chosen.name ? walk_name(&walk, chosen.name, err)
					: walk_namespace(&walk, err);
	}
	if (r < 0)
		return r;

	report->chunks = checker.whole.count + checker.damaged.count;
	report->damaged_chunks = checker.damaged.count;
	report->bytes = checker.bytes;
	report->marked = eb_repair_marks(&checker);
	if (report->damage_count > 0)
		qsort(report->damage, report->damage_count, sizeof(*report->damage), compare_paths);
	return 0;
}
