/* lock_info.h - Terraform's lock-info JSON, to and from the store's locks. */
#pragma once
#include "store/format/lock_record.h"

/* Gives a new lock the id and the words of the client's JSON. -EINVAL if it has no usable ID. */
int eb_lock_info_parse(struct eb_span json, struct eb_lock *lock, struct eb_error *err);

/* JSON that Terraform can read and safely print, whoever took the lock. The caller frees it. */
char *eb_lock_info_format(const struct eb_lock *lock, const char *path);
