#include "sync/pass.h"

#include <errno.h>
#include <string.h>

#include "sync/copy.h"

/* One rule's part in a pass. */
struct item {
	const struct eb_rule *rule; /* as the pass found it */
	struct eb_sync_source source;
	bool usable; /* the source could be read */

	/* In the namespace in hand. */
	bool placed;
	struct eb_name name;
};

struct pass {
	struct eb_route route;
	struct eb_sync_scope scope;
	const char *key_file; /* of the source's namespace */
	struct eb_rules rules;
	struct item *items; /* of the rules that reach this cluster */
	size_t count;
	struct eb_purges purges;
	bool may_have_copies;
	bool passed_over; /* a namespace that could not be opened */
};

static void pass_clear(struct pass *pass)
{
	for (size_t i = 0; i < pass->count; i++)
		eb_sync_source_clear(&pass->items[i].source);
	free(pass->items);
	eb_purges_clear(&pass->purges);
	eb_rules_clear(&pass->rules);
}

static void fail_all(struct pass *pass, const struct eb_error *why)
{
	pass->may_have_copies = true;
	for (size_t i = 0; i < pass->count; i++)
		eb_route_fail(&pass->route, pass->items[i].rule->path, "", why);
	if (pass->count == 0)
		eb_route_fail(&pass->route, pass->scope.path ? pass->scope.path : "", "", why);
}

static bool wants(const struct pass *pass, const struct item *item, const char *name,
		  const struct eb_pairs *labels)
{
	enum eb_source_state state = item->source.state;

	return item->usable && (state == EB_SOURCE_PRESENT || state == EB_SOURCE_AWAITED) &&
	       eb_route_selects(&pass->route, &item->source.rule, name, labels);
}

static bool is_accounted_for(const struct pass *pass, const struct eb_note *note,
			     const struct eb_copy_record *record)
{
	if (eb_pause_covers(&pass->rules.pause, record->path) ||
	    (pass->scope.path && strcmp(pass->scope.path, record->path) != 0))
		return true;
	for (size_t i = 0; i < pass->count; i++) {
		const struct item *item = &pass->items[i];

		if (strcmp(item->rule->path, record->path) == 0)
			return !item->usable ||
			       (item->placed && eb_name_equal(&item->name, &note->name));
	}
	return false;
}

static int retire_copies(struct pass *pass, struct eb_store *target)
{
	EB_CLEANUP(eb_notes_clear) struct eb_notes notes = { 0 };
	struct eb_error why = { 0 };
	int r = eb_notes_list(pass->route.ctx, target->meta, NULL, &notes, &why);

	if (r < 0)
		eb_route_fail(&pass->route, "", eb_store_namespace(target), &why);
	for (size_t i = 0; r >= 0 && i < notes.count; i++) {
		EB_CLEANUP(eb_copy_record_clear) struct eb_copy_record record = { 0 };
		const struct eb_note *note = &notes.items[i];

		if (!eb_copy_record_decode(note, &record) || !eb_route_owns(&pass->route, &record))
			continue;
		r = is_accounted_for(pass, note, &record)
			    ? 1
			    : eb_copy_retire(&pass->route, target, note, &record);
		pass->may_have_copies |= r != 0;
	}
	return EB_MIN(r, 0);
}

static int update_copies(struct pass *pass, struct eb_store *target, const struct eb_pairs *labels)
{
	for (size_t i = 0; i < pass->count; i++) {
		struct item *item = &pass->items[i];
		int r = wants(pass, item, eb_store_namespace(target), labels)
				? eb_copy_update(&pass->route, target, item->rule->path,
						 &item->source, &item->name)
				: 0;

		if (r < 0)
			return r;
		item->placed = r > 0;
	}
	return 0;
}

static bool is_in_scope(const struct pass *pass, const char *name, const struct eb_pairs *labels)
{
	if (pass->scope.targets)
		return eb_map_has(pass->scope.targets, eb_span_text(name));
	if (!pass->scope.path || pass->count == 0 || pass->purges.count > 0)
		return true;
	return eb_route_selects(&pass->route, pass->items[0].rule, name, labels);
}

/* Fails if the cluster does not answer. */
static int visit(struct pass *pass, const char *name, const struct eb_pairs *labels)
{
	struct eb_store *target = NULL;
	struct eb_error why = { 0 };

	if (!is_in_scope(pass, name, labels))
		return 0;
	eb_site_trim(pass->route.to, pass->route.from);

	int r = eb_site_store(pass->route.ctx, pass->route.to, name, &target, &why);

	if (r == 0) {
		r = update_copies(pass, target, labels);
		if (pass->scope.path && pass->count > 0 && pass->items[0].placed)
			pass->may_have_copies = true;
		else if (r == 0)
			r = retire_copies(pass, target);
		for (size_t i = 0; r == 0 && i < pass->purges.count; i++)
			r = eb_copy_purge(&pass->route, target, &pass->purges.items[i]);
		return r;
	}
	if (r == -ETIMEDOUT || r == -EINTR) {
		fail_all(pass, &why);
		return r;
	}
	/* Someone who can open it may find copies there. */
	pass->passed_over |= r != -ENOENT;
	for (size_t i = 0; r != -ENOENT && i < pass->count; i++)
		if (wants(pass, &pass->items[i], name, labels))
			eb_route_fail(&pass->route, pass->items[i].rule->path, name, &why);
	return 0;
}

static bool has_selector(const struct pass *pass)
{
	for (size_t i = 0; i < pass->count; i++)
		if (pass->items[i].rule->selector_text)
			return true;
	return false;
}

/* A rule with no selector names its namespace, so that is made if it is missing. */
static void provide_counterpart(struct pass *pass)
{
	struct eb_route *route = &pass->route;
	const char *name = eb_route_counterpart(route);
	const char *own_key = route->to->target.store.key_file;

	for (size_t i = 0; i < pass->count; i++) {
		const struct item *item = &pass->items[i];
		struct eb_error why = { 0 };

		if (item->rule->selector_text ||
		    !wants(pass, item, name, &(struct eb_pairs){ 0 }) ||
		    eb_site_store(route->ctx, route->to, name, &(struct eb_store *){ NULL },
				  NULL) != -ENOENT)
			continue;

		int r = route->dry_run
				? eb_error_set(&why, -EAGAIN, "the namespace has yet to be made")
				: eb_site_create(route->ctx, route->to, name,
						 own_key ? own_key : pass->key_file, &why);

		if (r < 0)
			eb_route_fail(route, item->rule->path, name, &why);
		else
			eb_site_refresh(route->ctx, route->to, name);
	}
}

static int visit_all(struct pass *pass)
{
	struct eb_route *route = &pass->route;
	bool at_home = !*route->to->context;
	const struct eb_namespace_list *list = NULL;
	struct eb_error why = { 0 };
	uint64_t cluster_id = 0;
	int r = at_home ? 0 : eb_site_cluster_id(route->ctx, route->to, &cluster_id, &why);

	if (r == 0 && !at_home && cluster_id == route->from->ns->cluster_id)
		r = eb_error_set(&why, -EINVAL,
				 "the context leads to the source's own cluster; correct it");
	if (r == 0) {
		provide_counterpart(pass);
		r = eb_site_list(route->ctx, route->to, &list, &why);
	}
	/* Rights to the one namespace are enough where no selector needs the others' labels. */
	if (r == -EACCES && list && !at_home && !has_selector(pass))
		return visit(pass, eb_route_counterpart(route), &(struct eb_pairs){ 0 });
	if (r < 0) {
		fail_all(pass, &why);
		return r;
	}
	for (size_t i = 0; r == 0 && i < list->count; i++) {
		const struct eb_namespace_info *each = &list->items[i];

		if (each->status < 0 || each->settings.incomplete)
			pass->passed_over = true;
		else if (!at_home || strcmp(each->name, eb_store_namespace(route->from)) != 0)
			r = visit(pass, each->name, &each->settings.labels);
	}
	return r;
}

static void report_source(const struct pass *pass, const struct item *item)
{
	eb_sync_report_read(pass->route.report, item->rule->path, NULL, &item->source.name,
			    &item->source.tree.tree);
}

static void read_sources(struct pass *pass)
{
	struct eb_route *route = &pass->route;

	pass->items = eb_alloc(pass->rules.count + 1, sizeof(*pass->items));
	for (size_t i = 0; i < pass->rules.count; i++) {
		struct item *item = &pass->items[pass->count];
		struct eb_error why = { 0 };

		item->rule = &pass->rules.items[i];
		if (!eb_rule_reaches(item->rule, route->to->context) ||
		    eb_pause_covers(&pass->rules.pause, item->rule->path))
			continue;
		pass->count++;
		item->usable = eb_sync_source_read(route->ctx, route->from, item->rule->path,
						   &item->source, &why) == 0;
		report_source(pass, item);
		if (item->usable)
			eb_purges_add_ruled(&pass->purges, &pass->rules, item->rule->path,
					    route->to->context, &item->source);
		else
			eb_route_fail(route, item->rule->path, "", &why);
	}
	eb_purges_add_past(route->ctx, route->from, &pass->purges, &pass->rules,
			   route->to->context);
}

static void finish_purges(struct pass *pass)
{
	for (size_t i = 0; !pass->passed_over && i < pass->purges.count; i++) {
		const struct eb_purge *purge = &pass->purges.items[i];
		struct eb_error why = { 0 };

		if (!purge->unfinished &&
		    eb_purge_finish(pass->route.ctx, pass->route.from, purge, &why) < 0)
			eb_route_fail(&pass->route, purge->past.path, "", &why);
	}
}

static int read_rules(struct pass *pass, struct eb_error *err)
{
	const struct eb_route *route = &pass->route;

	return pass->scope.path ? eb_rules_read_path(route->ctx, route->from, pass->scope.path,
						     route->to->context, &pass->rules, err)
				: eb_rules_read(route->ctx, route->from, &pass->rules, err);
}

static void run_pass(struct pass *pass, struct eb_site *home, const char *name)
{
	struct eb_route *route = &pass->route;
	const char *context = route->to->context;
	bool whole = !pass->scope.path && !pass->scope.targets;
	struct eb_error why = { 0 };

	route->from_prefix = home->prefix;
	if (eb_site_store(route->ctx, home, name, &route->from, &why) < 0 ||
	    read_rules(pass, &why) < 0) {
		fail_all(pass, &why);
		return;
	}
	if (pass->rules.damaged && !*context) {
		eb_error_set(&why, EB_E_CORRUPT,
			     "%zu sync rules are damaged; set or unset each again",
			     pass->rules.damaged);
		fail_all(pass, &why);
	}
	pass->key_file = eb_site_key_of(home, name);
	route->use_recorded = eb_context_set_has(&pass->rules.used, context);
	read_sources(pass);
	if (pass->count == 0 && pass->purges.count == 0 && !route->use_recorded)
		return;

	int r = visit_all(pass);

	/* A source is read again before each change. */
	for (size_t i = 0; i < pass->count; i++)
		report_source(pass, &pass->items[i]);
	if (r < 0 || route->dry_run)
		return;
	if (!pass->scope.targets)
		finish_purges(pass);
	pass->may_have_copies |= pass->passed_over;

	/* Another agent may have deleted the record while we made a copy. */
	if (((whole && pass->count == 0) || pass->may_have_copies) &&
	    eb_sync_record_use(route->ctx, route->from, context, pass->may_have_copies, &why) < 0)
		eb_route_fail(route, "", "", &why);
}

void eb_sync_pass(const struct eb_ctx *ctx, struct eb_site *home, const char *name,
		  struct eb_site *to, bool dry_run, struct eb_sync_report *report)
{
	EB_CLEANUP(pass_clear)
	struct pass pass = { .route = {
				     .ctx = ctx, .to = to, .dry_run = dry_run, .report = report } };

	run_pass(&pass, home, name);
}

void eb_sync_part(const struct eb_ctx *ctx, struct eb_site *home, const char *name,
		  struct eb_site *to, struct eb_sync_scope scope, struct eb_sync_report *report)
{
	EB_CLEANUP(pass_clear)
	struct pass pass = { .route = { .ctx = ctx, .to = to, .report = report }, .scope = scope };

	run_pass(&pass, home, name);
}
