/* instances.h - the resource instances and outputs of a state, by address. */
#pragma once
#include "json/skim.h"

enum eb_instance_kind {
	EB_INSTANCE_MANAGED,
	EB_INSTANCE_DATA,
	EB_INSTANCE_OUTPUT,
};

/* The spans point into the state's text. */
struct eb_instance {
	char *address; /* as Terraform writes it; "output.NAME" for an output */
	enum eb_instance_kind kind;
	struct eb_span value;	  /* a resource's attributes */
	struct eb_span sensitive; /* a resource's list of paths; an output's flag */
	struct eb_span status;
};

/* All zeros is a state with nothing in it. */
struct eb_instances {
	struct eb_instance *items; /* in eb_instance_order() */
	size_t count;
	size_t managed;
	size_t bytes; /* that the items take */
};

/* Borrows the text, which may be empty. False unless it is a state of Terraform 0.12 or later.
 * Clear the result either way. */
bool eb_instances_read(struct eb_span text, struct eb_instances *instances);
void eb_instances_clear(struct eb_instances *instances);

int eb_instance_order(const struct eb_instance *a, const struct eb_instance *b);

/* Appends ["TEXT"], as Terraform writes a key. */
void eb_append_key(struct eb_buf *out, const char *text);
