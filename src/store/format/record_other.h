/* record_other.h - the records that describe no file. record_file.h has the rules. */
#pragma once
#include "store/format/lock_record.h"
#include "store/format/settings.h"

void eb_settings_encode(const struct eb_settings *settings, struct eb_buf *out);
int eb_settings_decode(struct eb_span bytes, struct eb_settings *settings, struct eb_error *err);

void eb_place_encode(const struct eb_name *name, struct eb_buf *out);
int eb_place_decode(struct eb_span bytes, struct eb_name *name, struct eb_error *err);

void eb_last_encode(const struct eb_last *last, struct eb_buf *out);
int eb_last_decode(struct eb_span bytes, struct eb_last *last, struct eb_error *err);

void eb_touched_encode(int64_t time_ns, struct eb_buf *out);
int eb_touched_decode(struct eb_span bytes, int64_t *time_ns, struct eb_error *err);

void eb_stamp_encode(size_t stored_size, struct eb_buf *out);
int eb_stamp_decode(struct eb_span bytes, size_t *stored_size, struct eb_error *err);

/* The lock's name is in its key, not in its record. */
void eb_lock_encode(const struct eb_lock *lock, struct eb_buf *out);
int eb_lock_decode(struct eb_span bytes, struct eb_lock *lock, struct eb_error *err);
