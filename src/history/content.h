/* content.h - a file's history, and the bytes of its generations in memory. */
#pragma once
#include "store/file.h"
#include "terraform/instances.h"

/* A larger state is only said to differ. */
#define EB_STATE_READ_MAX (512 * EB_MIB)

struct eb_file_history {
	const struct eb_ctx *ctx;
	struct eb_store *store;
	struct eb_name name;
	struct eb_history history; /* with each generation's state_info */
};

/* As eb_path_history(). Clear it either way. */
int eb_file_history_read(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
			 struct eb_file_history *file, struct eb_error *err);
void eb_file_history_clear(struct eb_file_history *file);

/* In this folder a NULL generation stands for no file, which is like an empty one. */
uint64_t eb_size_of(const struct eb_generation *generation);

/* The caller bounds the size. */
int eb_history_content(const struct eb_file_history *file, const struct eb_generation *generation,
		       struct eb_buf *bytes, struct eb_error *err);

struct eb_loaded_state {
	struct eb_buf text;
	struct eb_instances instances;
	bool usable; /* it is empty, or a state that can be compared */
};

/* Whether loading could make it usable. */
bool eb_may_compare(const struct eb_generation *generation);
int eb_state_load(const struct eb_file_history *file, const struct eb_generation *generation,
		  struct eb_loaded_state *state, struct eb_error *err);
void eb_loaded_state_clear(struct eb_loaded_state *state);
