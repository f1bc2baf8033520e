#include "history/content.h"

#include "store/rollback.h"

int eb_file_history_read(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
			 struct eb_file_history *file, struct eb_error *err)
{
	*file = (struct eb_file_history){ .ctx = ctx, .store = store };

	int r = eb_path_history(ctx, store, path, &file->name, &file->history, err);

	return r < 0 ? r : eb_history_examine(ctx, store, &file->name, &file->history, err);
}

void eb_file_history_clear(struct eb_file_history *file)
{
	eb_history_clear(&file->history);
}

uint64_t eb_size_of(const struct eb_generation *generation)
{
	return generation ? generation->root.size : 0;
}

static int append(struct eb_span bytes, void *buffer, struct eb_error *err)
{
	(void)err;
	eb_buf_append(buffer, bytes.data, bytes.size);
	return 0;
}

int eb_history_content(const struct eb_file_history *file, const struct eb_generation *generation,
		       struct eb_buf *bytes, struct eb_error *err)
{
	if (eb_size_of(generation) == 0)
		return 0;

	/* With no pin, so that looking at history writes nothing to etcd. */
	EB_AUTO(eb_reader_close)
	struct eb_reader *reader =
		eb_reader_new(file->store->io, &file->name, generation, file->history.revision);

	eb_buf_reset(bytes, (size_t)generation->root.size + 1);
	return eb_reader_stream(file->ctx, reader, append, bytes, err);
}

bool eb_may_compare(const struct eb_generation *generation)
{
	return eb_size_of(generation) == 0 ||
	       (generation->state.kind == EB_STATE_PLAIN && generation->state.whole &&
		generation->root.size <= EB_STATE_READ_MAX);
}

int eb_state_load(const struct eb_file_history *file, const struct eb_generation *generation,
		  struct eb_loaded_state *state, struct eb_error *err)
{
	if (!eb_may_compare(generation))
		return 0;

	int r = eb_history_content(file, generation, &state->text, err);

	state->usable = r == 0 && eb_instances_read(eb_buf_span(&state->text), &state->instances);
	return r;
}

void eb_loaded_state_clear(struct eb_loaded_state *state)
{
	eb_instances_clear(&state->instances);
	eb_buf_clear(&state->text);
	state->usable = false;
}
