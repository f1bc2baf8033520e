#include "sync/rule.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "proto/sync.pb-c.h"
#include "store/format/protobuf.h"
#include "store/tree/path.h"

#define RULES "sync-rule"
#define USED_CONTEXTS "sync-trail"
#define PASTS "sync-past"
#define RECORD_MAX (64 * EB_KIB)

bool eb_context_set_has(const struct eb_context_set *set, const char *name)
{
	for (size_t i = 0; i < set->count; i++)
		if (strcasecmp(set->names[i], name) == 0)
			return true;
	return false;
}

void eb_context_set_add(struct eb_context_set *set, const char *name)
{
	if (!eb_context_set_has(set, name))
		EB_PUSH(set->names, set->count, eb_strdup(name));
}

void eb_context_set_clear(struct eb_context_set *set)
{
	eb_free_strings(set->names, set->count);
	*set = (struct eb_context_set){ 0 };
}

void eb_rule_clear(struct eb_rule *rule)
{
	free(rule->path);
	free(rule->selector_text);
	eb_selector_clear(&rule->selector);
	eb_context_set_clear(&rule->contexts);
	*rule = (struct eb_rule){ 0 };
}

bool eb_rule_reaches(const struct eb_rule *rule, const char *context)
{
	return *context ? eb_context_set_has(&rule->contexts, context)
			: rule->selector_text != NULL;
}

static struct eb_note_key rule_key(const char *path)
{
	return eb_note_key(RULES, eb_note_id(path).text);
}

static char *lower_case(const char *context)
{
	char *lower = eb_strdup(context);

	for (char *at = lower; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	return lower;
}

/* Unlike eb_field_to_string(), gives "" for an empty field. */
static bool take_text(ProtobufCBinaryData field, size_t limit, char **text)
{
	bool sound = eb_field_to_string(field, limit, text);

	*text = *text ? *text : eb_strdup("");
	return sound;
}

static bool rule_from_fields(const Etcdblob__SyncRule *message, struct eb_rule *rule)
{
	if (message->n_contexts > EB_CONTEXTS_MAX ||
	    !take_text(message->path, EB_PATH_MAX, &rule->path) ||
	    eb_path_check(rule->path, NULL) < 0)
		return false;
	for (size_t i = 0; i < message->n_contexts; i++) {
		char name[EB_NAME_MAX + 1];

		if (!eb_field_to_text(message->contexts[i], name, sizeof(name)) || !*name)
			return false;
		eb_context_set_add(&rule->contexts, name);
	}
	rule->allow_plaintext = message->allow_plaintext;
	return !message->selects ||
	       (take_text(message->selector, EB_SELECTOR_MAX, &rule->selector_text) &&
		eb_selector_parse(rule->selector_text, &rule->selector, NULL) == 0);
}

static int decode_rule(const struct eb_note *note, struct eb_rule *rule, struct eb_error *err)
{
	EB_AUTO_MESSAGE Etcdblob__SyncRule *message = eb_message_unpack(
		&etcdblob__sync_rule__descriptor, eb_buf_span(&note->value), RECORD_MAX);

	*rule = (struct eb_rule){ 0 };
	if (message && rule_from_fields(message, rule) &&
	    strcmp(rule_key(rule->path).text, note->key.text) == 0)
		return 0;
	eb_rule_clear(rule);
	return eb_error_set(err, EB_E_CORRUPT,
			    "its sync rule is damaged; set it again, or unset it");
}

static int no_rule(struct eb_error *err)
{
	return eb_error_set(err, -ENOENT, "it is not synced; 'etcdblob sync status' lists what is");
}

int eb_rule_read(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		 struct eb_rule *rule, struct eb_error *err)
{
	EB_CLEANUP(eb_note_clear) struct eb_note note = { 0 };
	int r = eb_note_read(ctx, store->meta, rule_key(path), &note, err);

	*rule = (struct eb_rule){ 0 };
	if (r < 0)
		return r;
	return note.revision ? decode_rule(&note, rule, err) : no_rule(err);
}

/* Gives a note this value, or deletes it for NULL. Returns 1 if it was so already. */
static int set_note(const struct eb_ctx *ctx, struct eb_store *store, struct eb_note_key key,
		    const struct eb_span *value, struct eb_error *err)
{
	EB_CLEANUP(eb_note_clear) struct eb_note note = { 0 };
	int r = eb_note_read(ctx, store->meta, key, &note, err);

	if (r < 0)
		return r;
	if (value ? note.revision && eb_span_equal(eb_buf_span(&note.value), *value)
		  : !note.revision)
		return 1;

	struct eb_note_change change = { key, note.revision, EB_NOTE_DELETE, { 0 } };

	if (value) {
		change.action = EB_NOTE_PUT;
		change.value = *value;
	}
	return eb_note_apply(ctx, store->meta, &change, err);
}

/* Whoever got in first may have done just the same. */
static int write_note(const struct eb_ctx *ctx, struct eb_store *store, struct eb_note_key key,
		      const struct eb_span *value, struct eb_error *err)
{
	int r = set_note(ctx, store, key, value, err);

	return eb_lost_race(r) ? set_note(ctx, store, key, value, err) : r;
}

static struct eb_note_key past_key(const struct eb_past *past)
{
	EB_AUTO_FREE char *context = lower_case(past->context);
	EB_AUTO_FREE char *both = eb_format("%s//%s", context, past->path);

	return eb_note_key(PASTS, eb_note_id(both).text);
}

int eb_past_write(const struct eb_ctx *ctx, struct eb_store *store, const struct eb_past *past,
		  struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	Etcdblob__SyncPast message = ETCDBLOB__SYNC_PAST__INIT;

	message.path = eb_field_of_text(past->path);
	message.context = eb_field_of_text(past->context);
	message.purged_below = past->purged_below;
	eb_message_pack(&message.base, &record);

	struct eb_span value = eb_buf_span(&record);
	int r = write_note(ctx, store, past_key(past), &value, err);

	return EB_MIN(r, 0);
}

int eb_past_delete(const struct eb_ctx *ctx, struct eb_store *store, const struct eb_past *past,
		   struct eb_error *err)
{
	int r = write_note(ctx, store, past_key(past), NULL, err);

	return EB_MIN(r, 0);
}

static void past_clear(struct eb_past *past)
{
	free(past->path);
	free(past->context);
}

/* An unreadable one is left out. */
static void add_past(struct eb_rules *rules, const struct eb_note *note)
{
	EB_AUTO_MESSAGE Etcdblob__SyncPast *message = eb_message_unpack(
		&etcdblob__sync_past__descriptor, eb_buf_span(&note->value), RECORD_MAX);
	struct eb_past past = { .purged_below = message ? message->purged_below : 0 };

	if (message && take_text(message->path, EB_PATH_MAX, &past.path) &&
	    take_text(message->context, EB_NAME_MAX, &past.context) &&
	    strcmp(past_key(&past).text, note->key.text) == 0)
		EB_PUSH(rules->pasts, rules->past_count, past);
	else
		past_clear(&past);
}

/* Before the path's rule gives way to `next`, which may be NULL. */
static int leave_pasts(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		       const struct eb_rule *next, struct eb_error *err)
{
	EB_CLEANUP(eb_rule_clear) struct eb_rule old = { 0 };
	int r = eb_rule_read(ctx, store, path, &old, err);

	if (r == -ENOENT || r == EB_E_CORRUPT)
		return 0;
	if (old.selector_text)
		eb_context_set_add(&old.contexts, EB_HOME_CONTEXT);
	for (size_t i = 0; r == 0 && i < old.contexts.count; i++) {
		const struct eb_past past = { old.path, old.contexts.names[i], 0 };

		if (!next || !eb_rule_reaches(next, past.context))
			r = eb_past_write(ctx, store, &past, err);
	}
	/* To withdraw a secret has to work when etcd is full. */
	return r == -ENOSPC && !next ? 0 : r;
}

int eb_rule_write(const struct eb_ctx *ctx, struct eb_store *store, const struct eb_rule *rule,
		  struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	EB_AUTO_FREE ProtobufCBinaryData *contexts =
		eb_alloc(rule->contexts.count + 1, sizeof(*contexts));
	Etcdblob__SyncRule message = ETCDBLOB__SYNC_RULE__INIT;

	for (size_t i = 0; i < rule->contexts.count; i++)
		contexts[i] = eb_field_of_text(rule->contexts.names[i]);
	message.path = eb_field_of_text(rule->path);
	message.selects = rule->selector_text != NULL;
	message.selector = eb_field_of_text(rule->selector_text);
	message.contexts = contexts;
	message.n_contexts = rule->contexts.count;
	message.allow_plaintext = rule->allow_plaintext;
	eb_message_pack(&message.base, &record);

	struct eb_span value = eb_buf_span(&record);
	int r = leave_pasts(ctx, store, rule->path, rule, err);

	if (r == 0)
		r = write_note(ctx, store, rule_key(rule->path), &value, err);
	return r < 0 ? r : eb_pause_end(ctx, store, rule->path, err);
}

int eb_rule_delete(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		   struct eb_error *err)
{
	int r = leave_pasts(ctx, store, path, NULL, err);

	if (r == 0)
		r = write_note(ctx, store, rule_key(path), NULL, err);
	if (r == 0)
		return eb_pause_end(ctx, store, path, err);
	return r > 0 ? no_rule(err) : r;
}

static int by_path(const void *a, const void *b)
{
	return strcmp(((const struct eb_rule *)a)->path, ((const struct eb_rule *)b)->path);
}

int eb_rules_read(const struct eb_ctx *ctx, struct eb_store *store, struct eb_rules *rules,
		  struct eb_error *err)
{
	EB_CLEANUP(eb_notes_clear) struct eb_notes notes = { 0 };
	EB_CLEANUP(eb_notes_clear) struct eb_notes used = { 0 };
	EB_CLEANUP(eb_notes_clear) struct eb_notes pasts = { 0 };
	size_t topic_size = strlen(eb_note_key(USED_CONTEXTS, "").text);
	int r = eb_notes_list(ctx, store->meta, RULES, &notes, err);

	*rules = (struct eb_rules){ 0 };
	if (r == 0)
		r = eb_notes_list(ctx, store->meta, USED_CONTEXTS, &used, err);
	if (r == 0)
		r = eb_notes_list(ctx, store->meta, PASTS, &pasts, err);
	/* Last, since a restore writes the pause before any of those. */
	if (r == 0 && notes.count + used.count + pasts.count > 0)
		r = eb_pause_read(ctx, store, &rules->pause, err);
	if (r < 0)
		return r;
	for (size_t i = 0; i < pasts.count; i++)
		add_past(rules, &pasts.items[i]);
	for (size_t i = 0; i < used.count; i++)
		eb_context_set_add(&rules->used, used.items[i].key.text + topic_size);
	rules->items = eb_alloc(notes.count + 1, sizeof(*rules->items));
	for (size_t i = 0; i < notes.count; i++) {
		if (decode_rule(&notes.items[i], &rules->items[rules->count], NULL) == 0)
			rules->count++;
		else
			rules->damaged++;
	}
	qsort(rules->items, rules->count, sizeof(*rules->items), by_path);
	return 0;
}

static struct eb_note_key use_key(const char *context)
{
	EB_AUTO_FREE char *id = lower_case(context);

	return eb_note_key(USED_CONTEXTS, id);
}

int eb_rules_read_path(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		       const char *context, struct eb_rules *rules, struct eb_error *err)
{
	EB_CLEANUP(eb_note_clear) struct eb_note rule = { 0 };
	EB_CLEANUP(eb_note_clear) struct eb_note use = { 0 };
	EB_CLEANUP(eb_note_clear) struct eb_note past = { 0 };
	const struct eb_past wanted = { (char *)path, (char *)context, 0 };
	int r = eb_note_read(ctx, store->meta, rule_key(path), &rule, err);

	*rules = (struct eb_rules){ 0 };
	if (r == 0)
		r = eb_note_read(ctx, store->meta, use_key(context), &use, err);
	if (r == 0)
		r = eb_note_read(ctx, store->meta, past_key(&wanted), &past, err);
	if (r == 0)
		r = eb_pause_read(ctx, store, &rules->pause, err);
	if (r < 0)
		return r;
	if (past.revision)
		add_past(rules, &past);
	if (use.revision)
		eb_context_set_add(&rules->used, context);
	rules->items = EB_NEW(struct eb_rule);
	if (rule.revision && decode_rule(&rule, rules->items, NULL) == 0)
		rules->count = 1;
	return 0;
}

void eb_rules_clear(struct eb_rules *rules)
{
	for (size_t i = 0; i < rules->count; i++)
		eb_rule_clear(&rules->items[i]);
	free(rules->items);
	eb_context_set_clear(&rules->used);
	for (size_t i = 0; i < rules->past_count; i++)
		past_clear(&rules->pasts[i]);
	free(rules->pasts);
	eb_pause_clear(&rules->pause);
	*rules = (struct eb_rules){ 0 };
}

void eb_rules_contexts(const struct eb_rules *rules, struct eb_context_set *set)
{
	/* A pass at home is what reports damage. */
	if (rules->damaged)
		eb_context_set_add(set, EB_HOME_CONTEXT);
	for (size_t i = 0; i < rules->count; i++) {
		const struct eb_rule *rule = &rules->items[i];

		if (eb_pause_covers(&rules->pause, rule->path))
			continue;
		if (eb_rule_reaches(rule, EB_HOME_CONTEXT))
			eb_context_set_add(set, EB_HOME_CONTEXT);
		for (size_t j = 0; j < rule->contexts.count; j++)
			eb_context_set_add(set, rule->contexts.names[j]);
	}
	if (rules->pause.on && rules->pause.resumed.count == 0)
		return;
	for (size_t i = 0; i < rules->used.count; i++)
		eb_context_set_add(set, rules->used.names[i]);
}

int eb_sync_record_use(const struct eb_ctx *ctx, struct eb_store *store, const char *context,
		       bool used, struct eb_error *err)
{
	struct eb_span empty = eb_span_text("");
	int r = write_note(ctx, store, use_key(context), used ? &empty : NULL, err);

	return EB_MIN(r, 0);
}

void eb_copy_record_encode(const struct eb_copy_record *record, struct eb_buf *out)
{
	Etcdblob__SyncMark message = ETCDBLOB__SYNC_MARK__INIT;

	message.cluster_id = record->cluster_id;
	message.prefix = eb_field_of_text(record->prefix);
	message.namespace_name = eb_field_of_text(record->namespace_name);
	message.path = eb_field_of_text(record->path);
	message.context = eb_field_of_text(record->context);
	message.generation_id = record->generation_id;
	eb_message_pack(&message.base, out);
}

bool eb_copy_record_decode(const struct eb_note *note, struct eb_copy_record *record)
{
	EB_AUTO_MESSAGE Etcdblob__SyncMark *message = eb_message_unpack(
		&etcdblob__sync_mark__descriptor, eb_buf_span(&note->value), RECORD_MAX);

	*record = (struct eb_copy_record){ 0 };
	if (message && message->generation_id &&
	    take_text(message->prefix, EB_PATH_MAX, &record->prefix) &&
	    take_text(message->namespace_name, EB_NAMESPACE_MAX, &record->namespace_name) &&
	    take_text(message->path, EB_PATH_MAX, &record->path) &&
	    take_text(message->context, EB_NAME_MAX, &record->context)) {
		record->cluster_id = message->cluster_id;
		record->generation_id = message->generation_id;
		return true;
	}
	eb_copy_record_clear(record);
	return false;
}

void eb_copy_record_clear(struct eb_copy_record *record)
{
	free(record->prefix);
	free(record->namespace_name);
	free(record->path);
	free(record->context);
	*record = (struct eb_copy_record){ 0 };
}
