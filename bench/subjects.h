/* subjects.h - the ways to get a local file into etcd, and out again. */
#pragma once
#include "bench/trial.h"

/* Why a subject cannot run on this machine, or NULL if it can. */
const char *eb_subject_obstacle(enum eb_subject subject);

/* Terraform or OpenTofu, or NULL if neither is installed. */
const char *eb_terraform_program(void);

/* Both set the time and the memory. A save returns once etcd has it all. A load is made by a
 * process that has seen none of the bytes; its file is written but, like cp's, not synced.
 * A `gauged` load sets the other figures too, and leaves out the start of its mount. */
int eb_subject_save(struct eb_trial *trial, const char *path, struct eb_cost *cost,
		    struct eb_error *err);
int eb_subject_load(struct eb_trial *trial, const char *path, struct eb_cost *cost, bool gauged,
		    struct eb_error *err);
