/* documents.h - YAML or JSON text as jansson's values. No message quotes the text: it has secrets.
 */
#pragma once
#include <jansson.h>

#include "base/buf.h"
#include "base/memory.h"

#define EB_KUBE_INPUT_MAX EB_GIB
#define EB_KUBE_VALUES_MAX 4000000 /* each takes far more memory than its text */

/* Appends all that a descriptor gives. -EFBIG past EB_KUBE_INPUT_MAX. */
int eb_kube_read_text(int fd, struct eb_buf *text, struct eb_error *err);

/* Appends each document to an array, and rewrites `text`. */
int eb_kube_parse_documents(struct eb_buf *text, json_t *documents, struct eb_error *err);

/* The same for YAML alone. Each scalar but null becomes a string, as it was written. */
int eb_kube_parse_yaml(struct eb_span text, json_t *documents, struct eb_error *err);

/* -EFBIG, naming EB_KUBE_VALUES_MAX. */
int eb_kube_too_many_values(struct eb_error *err);
