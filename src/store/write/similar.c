#include "store/write/similar.h"

#include <string.h>

#include "store/format/sealed.h"
#include "store/txn/name_cache.h"

/* What new bytes must amount to before it pays to ask for a few neighbours, or to list some. */
#define ASK_FROM (32 * EB_KIB)
#define LIST_FROM (64 * EB_KIB)
#define NAMES_GUESSED 4
#define NAMES_RECENT 4
#define NAMES_LISTED 256

/* Scores add to the sketches' similarity, of up to 100. */
#define SCORE_NAMED 40
#define SCORE_RECENT 10
#define SCORE_NEEDED 40

struct search {
	const struct eb_ctx *ctx;
	struct eb_io *io;
	const struct eb_name *name;
	const struct eb_sketch *sketch;
	struct eb_reader *best;
	unsigned best_score;
};

static void consider(struct search *search, const struct eb_name *name,
		     const struct eb_generation *generation, int64_t revision, unsigned bonus)
{
	unsigned score = eb_sketch_similarity(search->sketch, &generation->sketch) + bonus;

	if (generation->root.size == 0 || eb_is_bundle(generation) || score < SCORE_NEEDED ||
	    score < search->best_score)
		return;
	if (search->best && score == search->best_score &&
	    generation->time_ns <= eb_reader_generation(search->best)->time_ns)
		return;
	eb_reader_close(search->best);
	search->best = eb_reader_new(search->io, name, generation, revision);
	search->best_score = score;
}

static void ask_for(struct eb_txn *txn, const struct eb_io *io, const struct eb_name *name)
{
	eb_txn_get(txn,
		   (struct eb_get){ .key = eb_key_name(&io->ns->keys, EB_AREA_ENTRY, name).text });
}

/* ".state.json.Xy12ab" and "state.json~" both suggest "state.json". Returns how many. */
static size_t ask_for_targets(struct eb_txn *txn, const struct search *search)
{
	const char *text = search->name->text;
	struct eb_name guess = { .directory = search->name->directory };
	size_t count = 0;

	text += strspn(text, ".#");
	memcpy(guess.text, text, strlen(text));
	for (size_t size = strlen(guess.text); size > 0 && count < NAMES_GUESSED; size--) {
		if (guess.text[size] != '\0' && !strchr(".~#-_", guess.text[size]))
			continue;
		guess.text[size] = '\0';
		if (eb_name_equal(&guess, search->name))
			continue;
		ask_for(txn, search->io, &guess);
		count++;
	}
	return count;
}

static void consider_result(struct search *search, const struct eb_reply *reply, size_t index,
			    unsigned bonus)
{
	const struct eb_result *result = &reply->results[index];

	for (size_t i = 0; i < result->kv_count; i++) {
		EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
		const char *rest =
			eb_key_within(&search->io->ns->keys, EB_AREA_ENTRY, result->kvs[i].key);
		struct eb_name name;

		if (eb_key_parse_name(rest, &name, NULL) &&
		    eb_open_entry(&search->io->ns->keys, &result->kvs[i], &entry, NULL) == 0)
			consider(search, &name, &entry.generation, reply->revision, bonus);
	}
}

static int search_neighbours(struct search *search, uint64_t size, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_io *io = search->io;
	uint64_t directory = search->name->directory;
	struct eb_name recent[NAMES_RECENT];
	size_t guessed = ask_for_targets(&txn, search);
	size_t recent_count = eb_name_cache_names(io->meta, directory, recent, NAMES_RECENT);

	for (size_t i = 0; i < recent_count; i++)
		if (!eb_name_equal(&recent[i], search->name))
			ask_for(&txn, io, &recent[i]);

	size_t asked = eb_txn_ops(&txn);

	if (size >= LIST_FROM)
		eb_txn_get(&txn,
			   (struct eb_get){ .key = eb_key_in_directory(&io->ns->keys, EB_AREA_ENTRY,
								       directory)
							   .text,
					    .prefix = true,
					    .limit = NAMES_LISTED });
	if (eb_txn_ops(&txn) == 0)
		return 0;

	int r = eb_etcd_txn(search->ctx, io->ns->etcd, &txn, &reply, err);

	for (size_t i = 0; r == 0 && i < reply->result_count; i++) {
		unsigned bonus = i < asked ? SCORE_RECENT : 0;

		consider_result(search, reply, i, i < guessed ? SCORE_NAMED : bonus);
	}
	return r;
}

/* A file that was emptied is likely to be filled with much the same again. */
static int consider_own(struct search *search, const struct eb_name_state *state,
			struct eb_error *err)
{
	EB_CLEANUP(eb_generation_clear) struct eb_generation earlier = { 0 };
	const struct eb_generation *newest = state->history.generations;
	int64_t revision = 0;

	if (state->history.count == 0)
		return 0;
	if (newest->root.size > 0) {
		consider(search, search->name, newest, state->revision, SCORE_NAMED);
		return 0;
	}

	uint64_t number = (newest->first_number ? newest->first_number : newest->number) - 1;
	int r = eb_find_generation(search->ctx, search->io->meta, state, number, &earlier,
				   &revision, err);

	if (r == 0)
		consider(search, search->name, &earlier, revision, SCORE_NAMED);
	return eb_unanswered(r) ? r : 0;
}

int eb_find_similar(const struct eb_ctx *ctx, struct eb_io *io, const struct eb_name *name,
		    const struct eb_sketch *sketch, uint64_t size, struct eb_reader **base,
		    struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	struct search search = { .ctx = ctx, .io = io, .name = name, .sketch = sketch };
	bool is_recent = eb_name_cache_peek(io->meta, name, &state);
	int r = is_recent ? 0 : eb_name_state_read(ctx, io->meta, name, &state, err);

	*base = NULL;
	if (r < 0)
		return r;

	bool is_in_use = state.entry.generation.root.size > 0;

	r = consider_own(&search, &state, err);
	if (!is_recent)
		eb_name_cache_remember(io->meta, &state);
	if (r == 0 && !is_in_use && size >= ASK_FROM)
		r = search_neighbours(&search, size, err);
	if (r < 0)
		eb_reader_close(search.best);
	else
		*base = search.best;
	return r;
}
