/* lock_info.h - Terraform's lock-info JSON, to and from the store's locks. */
#pragma once
#include "store/format/lock_record.h"

/* Gives a new lock the id and the words of the client's JSON. -EINVAL if it has no usable ID. */
int eb_lock_info_parse(struct eb_span json, struct eb_lock *lock, struct eb_error *err);

/* Whether the lock is for a plan, which saves nothing. */
bool eb_lock_is_for_plan(const struct eb_lock *lock);

enum eb_body_kind {
	EB_BODY_OTHER,
	EB_BODY_STATE,
	EB_BODY_LOCK_INFO,
};

/* For a body that may be either. One that is too large for lock info is not looked at. */
enum eb_body_kind eb_body_kind_of(struct eb_span body);

/* JSON that Terraform can read and safely print, whoever took the lock. The caller frees it. */
char *eb_lock_info_format(const struct eb_lock *lock, const char *path);

/* "user@host" by the lock's info, or else its process and host. The caller frees it. */
char *eb_lock_holder(const struct eb_lock *lock);
