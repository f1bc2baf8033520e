/* audit.h - one line of JSON for each request. Safe from any thread. */
#pragma once
#include "json/fields.h"

struct eb_audit;

/* Appends to a file, which it opens anew once that has been moved away; NULL is standard error. */
int eb_audit_open(const char *path, struct eb_audit **out, struct eb_error *err);
void eb_audit_write(struct eb_audit *audit, const json_t *record);

/* Accepts NULL. */
void eb_audit_close(struct eb_audit *audit);
