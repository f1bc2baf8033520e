/* folder.h - the files in the rescue folder. For src/rescue alone. */
#pragma once
#include "rescue/file.h"
#include "rescue/rescue.h"

/* Binds a sealed header's source to that use. */
#define EB_RESCUE_SOURCE_CONTEXT "rescue source"

/* -ENOSPC if the folder is full, not counting `replaces`, which may be NULL. */
int eb_rescue_space_left(const char *replaces, uint64_t *bytes_left, struct eb_error *err);

struct eb_rescue_id eb_rescue_new_id(void);

/* -ENOENT for a text that is no id. The caller frees *path. */
int eb_rescue_path(const char *id, char **path, struct eb_error *err);

/* A file that is open at its first block. All zeros is empty. */
struct eb_rescue_input {
	struct eb_rescue_file file;
	Etcdblob__RescueHeader *header;
	struct eb_rescued about;
};

int eb_rescue_input_open(const char *id, struct eb_rescue_input *input, struct eb_error *err);
void eb_rescue_input_clear(struct eb_rescue_input *input);
