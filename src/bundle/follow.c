#include "bundle/follow.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/system.h"
#include "bundle/hook.h"
#include "bundle/install.h"
#include "store/bundle.h"
#include "store/tree/path.h"
#include "store/tree/watch.h"

/* Changes that are made file by file often come in a burst, whose middle is of no use. */
#define QUIET_MS 100
#define BURST_MS 500

#define RETRY_LEAST_MS 500
#define RETRY_MOST_MS 5000
#define POLL_MS 20
#define IDLE_MS 100 /* a signal ends no wait */
#define TIDY_MS 1000

struct follower {
	const struct eb_ctx *ctx;
	const struct eb_follow *request;
	struct eb_etcd *etcd;
	const struct eb_store_config *config;
	struct eb_store *store;
	struct eb_changes *changes;
	struct eb_hook hook;

	bool has_delivered;
	uint64_t delivered; /* a digest of the tree, or the file's generation id */
	uint64_t spared;    /* the digest of a tree that was held back */
	uint64_t spared_generation;
	struct eb_error why_spared;
	int64_t retry_ms;
	int64_t tidy_at_ms; /* 0: no old tree is left */
	struct eb_error logged;

	pthread_mutex_t mutex; /* guards all below */
	pthread_cond_t wake;
	int64_t due_ms; /* 0: nothing has changed */
	int64_t latest_due_ms;
	bool reading;		   /* what matters may be about to change, so everything does */
	struct eb_map directories; /* a set, of those in the tree */
	struct eb_map names;	   /* a set, of those on the way to it */
};

/* Hold the mutex. */
static void wake_in(struct follower *follower, int64_t ms)
{
	int64_t now_ms = eb_monotonic_ms();

	if (!follower->due_ms)
		follower->latest_due_ms = now_ms + EB_MAX(ms, BURST_MS);
	follower->due_ms = EB_MIN(now_ms + ms, follower->latest_due_ms);
	pthread_cond_signal(&follower->wake);
}

static bool matters(const struct follower *follower, const struct eb_change *change)
{
	const struct eb_name *name = &change->name;

	if (change->kind != EB_CHANGE_ENTRY)
		return change->kind == EB_CHANGE_SETTINGS;
	return follower->reading || (change->entry && S_ISLNK(change->entry->mode)) ||
	       eb_map_has(&follower->names, eb_span_text(name->text)) ||
	       eb_map_has(&follower->directories,
			  eb_span_of(&name->directory, sizeof(name->directory)));
}

static void on_changes(const struct eb_change *changes, size_t count, void *context)
{
	struct follower *follower = context;
	EB_LOCK_SCOPE(&follower->mutex);
	bool is_whole = false;
	bool any = false;

	for (size_t i = 0; i < count; i++) {
		if (!matters(follower, &changes[i]))
			continue;
		any = true;
		is_whole |= changes[i].entry && eb_is_bundle(&changes[i].entry->generation);
	}
	if (any)
		wake_in(follower, is_whole ? 0 : QUIET_MS);
}

static void on_live(int64_t revision, void *context)
{
	struct follower *follower = context;
	EB_LOCK_SCOPE(&follower->mutex);

	(void)revision;
	wake_in(follower, 0);
}

static void on_lost(const struct eb_error *why, void *context)
{
	const struct follower *follower = context;

	eb_log(EB_LOG_WARNING, "%s stays as it is for now: %s", follower->request->destination,
	       eb_error_message(why).text);
}

static void disconnect(struct follower *follower)
{
	eb_changes_stop(EB_TAKE(follower->changes));
	eb_store_close(EB_TAKE(follower->store));
}

static int ensure_connected(struct follower *follower, struct eb_error *err)
{
	static const struct eb_changes_handler handler = { .live = on_live,
							   .changed = on_changes,
							   .lost = on_lost };

	if (follower->store)
		return 0;

	int r = eb_store_open(follower->ctx, follower->etcd, follower->config, &follower->store,
			      err);

	if (r == 0)
		follower->changes = eb_changes_watch(follower->store->meta, &handler, follower);
	return r;
}

static void add_parts(struct eb_map *names, const char *path)
{
	EB_AUTO_FREE char *copy = eb_strdup(path);

	for (char *rest = copy; rest;)
		eb_map_put(names, eb_span_text(strsep(&rest, "/")), NULL);
}

/* A link may have led elsewhere than the path says. */
static void note_interest(struct follower *follower, const struct eb_name *name,
			  const struct eb_stored_tree *stored)
{
	EB_AUTO_FREE char *found = NULL;
	bool known = eb_path_of(follower->ctx, follower->store->meta, name, &found, NULL) == 0;
	EB_LOCK_SCOPE(&follower->mutex);

	eb_map_clear(&follower->names);
	eb_map_clear(&follower->directories);
	add_parts(&follower->names, follower->request->path);
	add_parts(&follower->names, found);
	for (size_t i = 0; stored && i < stored->tree.count; i++) {
		const uint64_t *directory = &stored->tree.items[i].directory;

		eb_map_put(&follower->directories, eb_span_of(directory, sizeof(*directory)), NULL);
	}
	follower->reading = !known || (stored && !stored->is_live);
}

static struct eb_install install_of(const struct eb_follow *request)
{
	return (struct eb_install){ request->destination, true, request->command != NULL,
				    EB_SPARE_NOTHING };
}

/* Only a publication shows that a loss is meant, and not a removal of the source under way. */
static int choose_spare(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
			enum eb_spare *spare, struct eb_error *err)
{
	EB_CLEANUP(eb_stored_tree_clear) struct eb_stored_tree published = { 0 };
	int r = eb_stored_tree_published(ctx, stored, &published, err);

	*spare = eb_is_bundle(&stored->entry.generation) ? EB_SPARE_NOTHING : EB_SPARE_LAST_FILES;
	for (size_t i = 0; i < published.tree.count; i++)
		if (!eb_tree_find(&stored->tree, published.tree.items[i].path))
			*spare = EB_SPARE_NAMES;
	if (r == EB_E_CORRUPT)
		*spare = EB_SPARE_NAMES;
	return r == EB_E_CORRUPT ? 0 : r;
}

/* These two return 1 if the content changed. */
static int deliver_tree(struct follower *follower, struct eb_error *err)
{
	EB_CLEANUP(eb_stored_tree_clear) struct eb_stored_tree stored = { 0 };
	struct eb_install to = install_of(follower->request);
	int r = eb_path_tree(follower->ctx, follower->store, follower->request->path,
			     (struct eb_generation_ref){ 0 }, &stored, err);

	if (r < 0)
		return r;
	note_interest(follower, &stored.name, &stored);

	uint64_t digest = eb_tree_digest(&stored.tree);
	const struct eb_generation *generation = &stored.entry.generation;

	if (follower->has_delivered && digest == follower->delivered)
		return 0;
	if (digest == follower->spared && generation->id == follower->spared_generation &&
	    access(to.path, F_OK) == 0)
		return eb_error_copy(err, EB_SPARED, &follower->why_spared);
	r = choose_spare(follower->ctx, &stored, &to.spare, err);
	if (r == 0)
		r = eb_install_tree(follower->ctx, &stored, &to, err);
	follower->spared = r == EB_SPARED ? digest : 0;
	follower->spared_generation = generation->id;
	if (r == EB_SPARED)
		follower->why_spared = *err;
	if (r < 0)
		return r;
	follower->delivered = digest;
	follower->tidy_at_ms = eb_monotonic_ms();
	return r;
}

static int deliver_file(struct follower *follower, struct eb_error *err)
{
	EB_AUTO(eb_reader_close) struct eb_reader *reader = NULL;
	struct eb_install to = install_of(follower->request);
	int r = eb_path_open(follower->ctx, follower->store, follower->request->path, 0, &reader,
			     err);

	if (r < 0)
		return r;
	note_interest(follower, &eb_reader_source(reader)->name, NULL);
	if (eb_reader_generation(reader)->id == follower->delivered)
		return 0;
	r = eb_install_file(follower->ctx, reader, &to, err);
	if (r >= 0)
		follower->delivered = eb_reader_generation(reader)->id;
	return r;
}

static bool may_pass(int code, const struct eb_error *why)
{
	return code == -ENOENT || code == EB_E_CORRUPT || code == EB_E_NAMESPACE_GONE ||
	       code == EB_SPARED ||
	       (code == -EACCES && why->remedy == EB_REMEDY_FINISH_PUBLICATION) ||
	       eb_unanswered(code) || eb_lost_race(code);
}

static void note_failure(struct follower *follower, int r, const struct eb_error *why)
{
	if (r == EB_E_NAMESPACE_GONE)
		disconnect(follower);
	if (r != -EINTR && strcmp(why->cause, follower->logged.cause) != 0)
		eb_log(EB_LOG_WARNING, "%s stays as it is: %s: %s", follower->request->destination,
		       follower->request->path, eb_error_message(why).text);
	follower->logged = *why;
	follower->retry_ms = EB_MIN(EB_MAX(2 * follower->retry_ms, RETRY_LEAST_MS), RETRY_MOST_MS);

	EB_LOCK_SCOPE(&follower->mutex);
	if (!follower->due_ms)
		wake_in(follower, follower->store ? follower->retry_ms : RETRY_LEAST_MS);
}

static int update(struct follower *follower, struct eb_error *err)
{
	const struct eb_follow *request = follower->request;
	int r = ensure_connected(follower, err);

	if (r == 0)
		r = request->is_tree ? deliver_tree(follower, err) : deliver_file(follower, err);
	if (r < 0 && !follower->has_delivered && !may_pass(r, err))
		return r;
	if (r < 0) {
		note_failure(follower, r, err);
		return 0;
	}
	if (r > 0 || !follower->has_delivered || follower->logged.cause[0])
		eb_log(EB_LOG_INFO, "%s is %s", request->destination,
		       r > 0 ? "updated" : "up to date");
	if (r > 0)
		eb_hook_notify(&follower->hook);
	follower->has_delivered = true;
	follower->retry_ms = 0;
	follower->logged.cause[0] = '\0';
	return 0;
}

static bool await_change(struct follower *follower, int64_t ms)
{
	EB_LOCK_SCOPE(&follower->mutex);
	int64_t until_ms = eb_monotonic_ms() + ms;

	eb_cond_wait_until(&follower->wake, &follower->mutex,
			   follower->due_ms ? EB_MIN(follower->due_ms, until_ms) : until_ms);
	if (!follower->due_ms || follower->due_ms > eb_monotonic_ms())
		return false;
	follower->due_ms = 0;
	follower->reading = true;
	return true;
}

static void tidy(struct follower *follower)
{
	int64_t now_ms = eb_monotonic_ms();

	if (follower->tidy_at_ms && now_ms >= follower->tidy_at_ms)
		follower->tidy_at_ms =
			eb_install_tidy(follower->request->destination) ? now_ms + TIDY_MS : 0;
}

int eb_follow(const struct eb_ctx *ctx, struct eb_etcd *etcd, const struct eb_store_config *config,
	      const struct eb_follow *request, struct eb_error *err)
{
	EB_AUTO_FREE char *pending = eb_pending_path(request->destination, request->is_tree);
	struct follower follower = {
		.ctx = ctx,
		.request = request,
		.etcd = etcd,
		.config = config,
		.hook = { .command = request->command, .pending_path = pending },
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.wake = PTHREAD_COND_INITIALIZER,
		.reading = true,
	};

	if (access(pending, F_OK) == 0)
		eb_hook_notify(&follower.hook);

	int r = update(&follower, err);

	while (r == 0 && !eb_ctx_cancelled(ctx)) {
		bool is_busy = eb_hook_poll(&follower.hook);

		tidy(&follower);
		if (await_change(&follower, is_busy ? POLL_MS : IDLE_MS))
			r = update(&follower, err);
	}
	eb_hook_stop(&follower.hook);
	disconnect(&follower);
	eb_map_clear(&follower.names);
	eb_map_clear(&follower.directories);
	return r;
}
