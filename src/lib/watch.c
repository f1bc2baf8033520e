/* watch.c - the watch's thread only queues names. Their paths are found by the caller's thread,
 * which can be told if that fails. */
#include "store/tree/watch.h"

#include <fnmatch.h>
#include <string.h>

#include "base/system.h"
#include "lib/internal.h"
#include "store/tree/path.h"

#define QUEUE_MAX 4096

struct change {
	struct eb_name name;
	bool comes_or_goes;
	bool of_settings;
};

struct eb_blob_watch {
	struct eb_blob_store *store;
	struct eb_changes *changes;
	char *top;
	char *reported;
	struct change in_hand; /* taken from the queue, and not yet judged */
	bool has_in_hand;
	bool gap_in_hand;

	pthread_mutex_t mutex; /* guards all below */
	pthread_cond_t changed;
	struct change *queue;
	size_t first;
	size_t count;
	bool was_live;
	bool has_gap;
	struct eb_error loss;
};

static void on_live(int64_t revision, void *context)
{
	struct eb_blob_watch *watch = context;
	EB_LOCK_SCOPE(&watch->mutex);

	(void)revision;
	watch->has_gap = watch->was_live;
	watch->was_live = true;
	pthread_cond_signal(&watch->changed);
}

static void on_changes(const struct eb_change *changes, size_t count, void *context)
{
	struct eb_blob_watch *watch = context;
	EB_LOCK_SCOPE(&watch->mutex);

	for (const struct eb_change *each = changes; each < changes + count; each++) {
		if (each->kind != EB_CHANGE_ENTRY && each->kind != EB_CHANGE_SETTINGS)
			continue;
		if (watch->count == QUEUE_MAX)
			watch->has_gap = true;
		else
			watch->queue[(watch->first + watch->count++) % QUEUE_MAX] =
				(struct change){ each->name, each->created || each->deleted,
						 each->kind == EB_CHANGE_SETTINGS };
	}
	pthread_cond_signal(&watch->changed);
}

static void on_lost(const struct eb_error *why, void *context)
{
	struct eb_blob_watch *watch = context;
	EB_LOCK_SCOPE(&watch->mutex);

	watch->loss = *why;
	pthread_cond_signal(&watch->changed);
}

static void on_resumed(void *context)
{
	(void)context;
}

static int await_start(struct eb_blob_watch *watch, struct eb_error *err)
{
	EB_LOCK_SCOPE(&watch->mutex);
	int64_t deadline_ms = eb_monotonic_ms() + eb_etcd_timeout_ms(watch->store->etcd);

	while (!watch->was_live && watch->loss.code != -EACCES &&
	       eb_cond_wait_until(&watch->changed, &watch->mutex, deadline_ms))
		continue;
	if (watch->was_live)
		return 0;
	if (watch->loss.code == 0)
		return eb_error_set(err, -ETIMEDOUT, "etcd did not start the watch in time");
	return eb_error_copy(err, watch->loss.code == -EACCES ? -EACCES : -ETIMEDOUT, &watch->loss);
}

int eb_blob_watch_open(struct eb_blob_store *store, const char *path, struct eb_blob_watch **watch)
{
	static const struct eb_changes_handler handler = { .live = on_live,
							   .changed = on_changes,
							   .lost = on_lost };
	struct eb_error err = { 0 };
	int r = eb_lib_enter_path(store, path, watch != NULL, &err);

	if (watch)
		*watch = NULL;
	if (r < 0)
		return eb_lib_leave(r, path, &err);

	struct eb_blob_watch *opened = EB_NEW(struct eb_blob_watch);

	*opened = (struct eb_blob_watch){ .store = eb_lib_share(store),
					  .top = eb_path_tidy(path),
					  .mutex = PTHREAD_MUTEX_INITIALIZER,
					  .changed = PTHREAD_COND_INITIALIZER,
					  .queue = eb_alloc(QUEUE_MAX, sizeof(struct change)) };
	opened->changes = eb_changes_replay(store->store->meta, &handler, on_resumed, opened);
	r = await_start(opened, &err);
	if (r == 0)
		r = eb_revision_now(EB_BACKGROUND, store->store->ns, &(int64_t){ 0 }, &err);
	if (r < 0)
		eb_blob_watch_close(EB_TAKE(opened));
	*watch = opened;
	return eb_lib_leave(r, path, &err);
}

/* False at the deadline. A gap stands for all that was queued. */
static bool take_change(struct eb_blob_watch *watch, int64_t deadline_ms)
{
	EB_LOCK_SCOPE(&watch->mutex);

	while (!watch->has_gap && watch->count == 0) {
		if (deadline_ms < 0)
			pthread_cond_wait(&watch->changed, &watch->mutex);
		else if (!eb_cond_wait_until(&watch->changed, &watch->mutex, deadline_ms))
			return false;
	}
	watch->has_in_hand = true;
	watch->gap_in_hand = watch->has_gap;
	watch->in_hand = watch->queue[watch->first];
	watch->first = (watch->first + 1) % QUEUE_MAX;
	watch->count = watch->has_gap ? 0 : watch->count - 1;
	watch->has_gap = false;
	return true;
}

static bool is_within(const char *path, const char *top)
{
	size_t size = strlen(top);

	return size == 0 || (strncmp(path, top, size) == 0 && (!path[size] || path[size] == '/'));
}

/* As eb_path_of() shows one. */
static bool is_in_removed_directory(const char *path)
{
	return fnmatch("(removed [0-9a-f]*)/*", path, 0) == 0;
}

/* Leaves a path to report if the change in hand concerns the caller. What lay in a directory that
 * has since gone has no path, but the directory's own removal follows. */
static int judge(struct eb_blob_watch *watch, struct eb_error *err)
{
	const struct change *change = &watch->in_hand;
	struct eb_store *store = watch->store->store;
	EB_AUTO_FREE char *path = NULL;
	int r = watch->gap_in_hand || change->of_settings
			? eb_revision_now(EB_BACKGROUND, store->ns, &(int64_t){ 0 }, err)
			: eb_path_of(EB_BACKGROUND, store->meta, &change->name, &path, err);

	if (r < 0)
		return r;
	watch->has_in_hand = false;
	if (watch->gap_in_hand)
		watch->reported = eb_strdup(watch->top);
	else if (path && !is_in_removed_directory(path) &&
		 (is_within(path, watch->top) ||
		  (change->comes_or_goes && is_within(watch->top, path))))
		watch->reported = EB_TAKE(path);
	return 0;
}

int eb_blob_watch_next(struct eb_blob_watch *watch, int timeout_ms, const char **path)
{
	int64_t deadline_ms = timeout_ms < 0 ? -1 : eb_monotonic_ms() + timeout_ms;
	struct eb_error err = { 0 };
	int r = eb_lib_enter(watch && path, &err);

	if (path)
		*path = NULL;
	if (r < 0)
		return eb_lib_leave(r, NULL, &err);
	free(EB_TAKE(watch->reported));
	while (r == 0 && !watch->reported &&
	       (watch->has_in_hand || take_change(watch, deadline_ms))) {
		r = judge(watch, &err);
		/* Others' changes may never let up. */
		if (timeout_ms > 0 && eb_monotonic_ms() >= deadline_ms)
			break;
	}
	*path = watch->reported;
	return eb_lib_leave(r, NULL, &err);
}

void eb_blob_watch_close(struct eb_blob_watch *watch)
{
	if (!watch || eb_lib_forked())
		return;
	eb_changes_stop(watch->changes);
	eb_blob_store_close(watch->store);
	pthread_cond_destroy(&watch->changed);
	pthread_mutex_destroy(&watch->mutex);
	free(watch->queue);
	free(watch->reported);
	free(watch->top);
	free(watch);
}
