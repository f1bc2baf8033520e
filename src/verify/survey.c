#include "verify/survey.h"

#include "store/format/sealed.h"

#define PAGE 128

struct surveying {
	struct eb_checker *checker;
	struct eb_survey *survey;
	struct eb_chunk_ref roots[PAGE];
	size_t count;
	bool damaged;
};

void eb_survey_clear(struct eb_survey *survey)
{
	eb_map_clear_with(&survey->older, free);
}

size_t eb_survey_older(const struct eb_survey *survey, uint64_t history)
{
	const size_t *count = eb_map_get(&survey->older, eb_span_of(&history, sizeof(history)));

	return count ? *count : 0;
}

static int check_roots(struct surveying *surveying, struct eb_error *err)
{
	size_t count = surveying->count;

	surveying->count = 0;
	return eb_check_refs(surveying->checker, surveying->roots, count, &surveying->damaged, err);
}

static int add_root(struct surveying *surveying, const struct eb_generation *generation,
		    struct eb_error *err)
{
	surveying->roots[surveying->count++] = generation->root;
	return surveying->count < PAGE ? 0 : check_roots(surveying, err);
}

static int visit_history(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	struct surveying *surveying = context;
	int r = 0;

	surveying->damaged |=
		eb_open_history(&surveying->checker->meta->ns->keys, kv, &history, NULL) < 0;
	for (size_t i = 0; r == 0 && i < history.count; i++)
		r = add_root(surveying, &history.generations[i], err);
	return r;
}

static int visit_older(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_generation_clear) struct eb_generation generation = { 0 };
	struct surveying *surveying = context;
	const struct eb_keyspace *keys = &surveying->checker->meta->ns->keys;
	uint64_t history = 0;

	if (eb_open_generation(keys, kv, &generation, NULL) < 0 ||
	    !eb_key_parse_generation(eb_key_within(keys, EB_AREA_GENERATION, kv->key), &history,
				     &(uint64_t){ 0 })) {
		surveying->damaged = true;
		return 0;
	}

	size_t count = eb_survey_older(surveying->survey, history) + 1;

	free(eb_map_put(&surveying->survey->older, eb_span_of(&history, sizeof(history)),
			eb_memdup(&count, sizeof(count))));
	return add_root(surveying, &generation, err);
}

/* A history has its file's current generation too. */
int eb_survey_make(struct eb_checker *checker, struct eb_survey *survey, struct eb_error *err)
{
	struct surveying surveying = { .checker = checker, .survey = survey };
	const struct eb_namespace *ns = checker->meta->ns;
	int r = eb_etcd_scan(checker->ctx, ns->etcd, eb_key(&ns->keys, EB_AREA_HISTORY).text, PAGE,
			     &checker->revision, visit_history, &surveying, err);

	if (r == 0)
		r = eb_etcd_scan(checker->ctx, ns->etcd, eb_key(&ns->keys, EB_AREA_GENERATION).text,
				 PAGE, &checker->revision, visit_older, &surveying, err);
	if (r == 0)
		r = check_roots(&surveying, err);
	survey->is_clean = r == 0 && !surveying.damaged;
	return r;
}
