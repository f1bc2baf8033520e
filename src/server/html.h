/* html.h - what the pages share. They have no script, and load nothing. */
#pragma once
#include "server/exchange.h"

/* Appends markup, in which each %s stands for a text that stays text. NULL ends the texts. */
void eb_html_fill(struct eb_buf *page, const char *markup, const char *const *texts);
#define EB_HTML(page, markup, ...)                                                                 \
	eb_html_fill(page, markup, (const char *const[]){ __VA_ARGS__, NULL })
#define EB_MARKUP(page, markup) eb_html_fill(page, markup, (const char *const[]){ NULL })

/* START, NAMESPACE/PATH encoded, then END. The caller frees it. */
char *eb_url_of(const char *start, const char *namespace_name, const char *path, const char *end);

/* Begins the page of the request's address, with links to each directory above it. */
void eb_page_begin(struct eb_buf *page, const struct eb_address *address);
void eb_page_time(struct eb_buf *page, int64_t wall_ns);
enum MHD_Result eb_page_send(struct eb_exchange *request, struct eb_buf *page);
