/* text.h - sizes, durations, times and untrusted names, to and from text. */
#pragma once
#include "base/buf.h"

#define EB_NS_PER_SECOND INT64_C(1000000000)
#define EB_NS_PER_MS INT64_C(1000000)

/* Returned by value, for use within one expression: printf("%s", eb_text_size(n).text). */
struct eb_short_text {
	char text[48];
};

struct eb_short_text eb_text_size(uint64_t bytes);  /* "512 B", "1.5 MiB" */
struct eb_short_text eb_text_duration(int64_t ms);  /* "250ms", "30s", "2h5m" */
struct eb_short_text eb_text_time(int64_t wall_ns); /* RFC 3339, UTC, whole seconds */

/* These ignore letter case and surrounding spaces, and refuse overflow with -EINVAL. */
int eb_parse_u64(const char *text, uint64_t *value, struct eb_error *err);
int eb_parse_size(const char *text, uint64_t *bytes, struct eb_error *err); /* 64MiB, 1.5G, 10MB */
int eb_parse_duration(const char *text, int64_t *ms, struct eb_error *err); /* 30s, 1h30m, 7d */
int eb_parse_bool(const char *text, bool *value, struct eb_error *err);

/* 2026-03-01T14:05:09Z, the same with an offset or less precision, or an age such as 2h. With no
 * zone it is local time. Gives the end of that second, since times are shown in whole seconds. */
int eb_parse_time(const char *text, int64_t now_ns, int64_t *wall_ns, struct eb_error *err);

/* Writes 2 * size lower-case digits and a NUL. */
void eb_hex_encode(const void *data, size_t size, char *out);

/* True if the text is exactly 2 * size lower-case digits. */
bool eb_hex_decode(const char *text, void *out, size_t size);

bool eb_utf8_valid(struct eb_span bytes);

/* A copy that is safe on a terminal or in a log: control characters, bidirectional overrides and
 * bytes that are not UTF-8 become \n, \xNN and the like. The caller frees it. */
char *eb_escape(const char *text);

/* The same for serialized JSON, whose meaning stays: those characters become \uNNNN. All JSON that
 * is shown to anyone passes through here. */
char *eb_escape_json(const char *json);

bool eb_starts_with(const char *text, const char *start);

/* Cuts white space from both ends, in place, and returns the same pointer. */
char *eb_trim(char *text);

/* Every file that people write passes through here, and becomes UTF-8 with LF and no byte order
 * mark. UTF-16 is known by its mark alone. Other encodings' bytes pass unchanged, and a NUL is
 * -EINVAL. Show the message: it names the cause, and quotes nothing. */
int eb_text_normalize(struct eb_buf *text, struct eb_error *err);
