/* buf.h - borrowed bytes and growing buffers. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Bytes that someone else owns. */
struct eb_span {
	const uint8_t *data;
	size_t size;
};

/* Bytes that we own. All zeros is an empty buffer. */
struct eb_buf {
	uint8_t *data;
	size_t size;
	size_t capacity;
};

static inline struct eb_span eb_span_of(const void *data, size_t size)
{
	return (struct eb_span){ data, size };
}

static inline struct eb_span eb_buf_span(const struct eb_buf *buf)
{
	return (struct eb_span){ buf->data, buf->size };
}

struct eb_span eb_span_text(const char *text);
bool eb_span_equal(struct eb_span a, struct eb_span b);

/* Makes room for `extra` more bytes, not zeroed, and returns where they go. The size is kept. */
uint8_t *eb_buf_reserve(struct eb_buf *buf, size_t extra);

/* Empties the buffer and makes room for `room` bytes, allocating no more than that. */
uint8_t *eb_buf_reset(struct eb_buf *buf, size_t room);

void eb_buf_append(struct eb_buf *buf, const void *data, size_t size);
void eb_buf_printf(struct eb_buf *buf, const char *format, ...) EB_PRINTF(2, 3);

/* The contents with a NUL after them, valid until the buffer changes. */
const char *eb_buf_text(struct eb_buf *buf);

/* Frees the bytes and leaves an empty buffer. eb_buf_wipe() overwrites them first. */
void eb_buf_clear(struct eb_buf *buf);
void eb_buf_wipe(struct eb_buf *buf);

/* Wipes and frees the string in *slot, and puts a copy of `text` there. Either may be NULL. */
void eb_secret_set(char **slot, const char *text);
