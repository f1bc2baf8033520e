/* repair.h - act on what a check found, so that ordinary saves and passes put it right. */
#pragma once
#include "verify/check.h"

/* After a check of the whole namespace: finds stamps with no data, which count as damaged, since
 * a save would rely on them; and data with no stamp, which gets one, so that it can be collected.
 */
int eb_repair_strays(struct eb_checker *checker, uint64_t *found, struct eb_error *err);

/* Marks the damaged chunks and unmarks the whole ones. Returns false if etcd would not take a
 * mark. */
bool eb_repair_marks(struct eb_checker *checker);
