#include "agent/prefix_watch.h"

#include <string.h>

#include "base/map.h"
#include "etcd/watch.h"
#include "store/format/keys.h"

struct eb_survey {
	struct eb_etcd *etcd;
	char *prefix;
	eb_news_handler *handler;
	void *context;
	struct eb_map posts; /* both ends of a range -> struct post */
};

struct post {
	const struct eb_survey *survey;
	struct eb_keyspace keys; /* empty in a gap */
	struct eb_watch *watch;
};

static void tell(const struct post *post, enum eb_news news, const struct eb_name *name)
{
	post->survey->handler(news, name, post->survey->context);
}

static void relay(const struct post *post, const struct eb_event *event)
{
	static const char *const named[] = { EB_AREA_ENTRY, EB_AREA_LOCK, EB_AREA_CLAIM,
					     EB_AREA_NAME_NOTE };
	const struct eb_keyspace *keys = &post->keys;
	const char *key = event->kv.key;
	const char *rest = NULL;
	struct eb_name name;

	if (keys->root_size == 0 || eb_key_within(keys, EB_AREA_SETTINGS, key)) {
		tell(post, EB_NEWS_NAMESPACES, NULL);
		return;
	}
	if (eb_key_within(keys, EB_AREA_NOTE, key))
		tell(post, EB_NEWS_NOTES, NULL);
	if (eb_key_within(keys, EB_AREA_TIE, key) ||
	    (event->deleted && eb_key_within(keys, EB_AREA_ENTRY, key)))
		tell(post, EB_NEWS_HOLDS, NULL);
	for (size_t i = 0; i < EB_COUNT(named); i++)
		if (eb_key_parse_name(eb_key_within(keys, named[i], key), &name, &rest))
			tell(post, EB_NEWS_NAME, &name);
}

static void on_events(const struct eb_event *events, size_t count, void *post)
{
	for (size_t i = 0; i < count; i++)
		relay(post, &events[i]);
}

static void on_live(int64_t revision, void *post)
{
	(void)revision;
	tell(post, EB_NEWS_NAMESPACES, NULL);
}

static void on_lost(const struct eb_error *why, void *post)
{
	(void)why;
	(void)post;
}

struct eb_survey *eb_survey_new(struct eb_etcd *etcd, const char *prefix, eb_news_handler *handler,
				void *context)
{
	struct eb_survey *survey = EB_NEW(struct eb_survey);

	*survey = (struct eb_survey){ etcd, eb_strdup(prefix), handler, context, { 0 } };
	return survey;
}

static void leave_post(void *value)
{
	struct post *post = value;

	eb_watch_stop(post->watch);
	free(post);
}

/* Takes the range's post over from `old` if it had one. */
static void man_post(struct eb_survey *survey, struct eb_map *old, struct eb_keyspace keys,
		     const char *first, const char *end)
{
	static const struct eb_watch_handler handler = { on_live, on_events, on_lost };
	EB_AUTO_FREE char *range = eb_format("%s %s", first, end);
	struct post *post = eb_map_remove(old, eb_span_text(range));

	if (!post) {
		post = EB_NEW(struct post);
		*post = (struct post){ .survey = survey, .keys = keys };
		post->watch = eb_watch_range(survey->etcd, first, end, &handler, post);
	}
	eb_map_put(&survey->posts, eb_span_text(range), post);
}

/* The first key after all that start with `folder`, which ends in a slash. */
static struct eb_key beyond(struct eb_key folder)
{
	folder.text[strlen(folder.text) - 1]++;
	return folder;
}

static int by_key(const void *a, const void *b)
{
	return strcmp(((const struct eb_keyspace *)a)->root, ((const struct eb_keyspace *)b)->root);
}

void eb_survey_cover(struct eb_survey *survey, const char *const *names, size_t count, bool all)
{
	EB_AUTO_FREE struct eb_keyspace *roots = eb_alloc(count + 1, sizeof(*roots));
	const struct eb_keyspace gap = { 0 };
	struct eb_map old = survey->posts;
	struct eb_keyspace top;
	size_t known = 0;

	if (eb_keyspace_make(survey->prefix, "", &top, NULL) < 0)
		return;
	for (size_t i = 0; i < count; i++)
		known += eb_keyspace_make(survey->prefix, names[i], &roots[known], NULL) == 0;
	qsort(roots, known, sizeof(*roots), by_key);
	survey->posts = (struct eb_map){ 0 };

	struct eb_key from = eb_key(&top, "");

	for (size_t i = 0; i < known; i++) {
		struct eb_key meta = eb_key(&roots[i], EB_AREA_META);

		if (all)
			man_post(survey, &old, gap, from.text, roots[i].root);
		man_post(survey, &old, roots[i], meta.text, beyond(meta).text);
		from = beyond(eb_key(&roots[i], ""));
	}
	if (all)
		man_post(survey, &old, gap, from.text, beyond(eb_key(&top, "")).text);
	eb_map_clear_with(&old, leave_post);
}

void eb_survey_free(struct eb_survey *survey)
{
	if (!survey)
		return;
	eb_map_clear_with(&survey->posts, leave_post);
	free(survey->prefix);
	free(survey);
}
