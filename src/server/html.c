#include "server/html.h"

#include <assert.h>
#include <string.h>

static const char style[] =
	":root{color-scheme:light dark;--text:#1c2128;--dim:#59636e;--page:#fff;--card:#f6f8fa;"
	"--line:#d1d9e0;--link:#0a5fc2;--added:#17752f;--changed:#8a5a00;--removed:#c4222e}"
	"@media(prefers-color-scheme:dark){:root{--text:#e6edf3;--dim:#9aa4af;--page:#0f1319;"
	"--card:#181e26;--line:#343c47;--link:#6cb2ff;--added:#56d069;--changed:#e3b341;"
	"--removed:#ff8078}}"
	"body{margin:0 auto;padding:1rem;max-width:58rem;font:1rem/1.5 system-ui,sans-serif;"
	"color:var(--text);background:var(--page);overflow-wrap:anywhere}"
	"a{color:var(--link);text-decoration:none}a:hover{text-decoration:underline}"
	"h1{font-size:1.25rem;font-weight:500}h2{font-size:1.05rem;margin:1.6rem 0 .4rem}"
	"p{margin:.3rem 0}time{white-space:nowrap}.dim{color:var(--dim);font-size:.9rem}"
	"code,pre{font:.9rem/1.5 ui-monospace,monospace;white-space:pre-wrap}"
	"pre,figure{margin:1rem 0;padding:.8rem;background:var(--card);border-radius:.4rem}"
	"ul,ol{list-style:none;margin:0;padding:0}ul ul{padding-left:1.5rem}"
	".row{display:flex;flex-wrap:wrap;gap:0 .9rem;align-items:baseline}"
	".row>:first-child{margin-right:auto}"
	".list>li{padding:.5rem 0;border-top:1px solid var(--line)}"
	".runs>li{position:relative;margin-left:.4rem;padding:0 0 1.1rem 1.2rem;"
	"border-left:2px solid var(--line)}"
	".runs>li:before{content:'';position:absolute;left:-6px;top:.45rem;width:10px;height:10px;"
	"border-radius:50%;background:var(--link)}"
	".badge{padding:0 .5rem;border:1px solid;border-radius:1rem;font-size:.85rem}"
	".added{color:var(--added)}.changed{color:var(--changed)}.removed{color:var(--removed)}"
	"svg{display:block;width:100%;height:6rem;margin:.4rem 0;overflow:visible}"
	"svg path{fill:var(--link);fill-opacity:.15;stroke:var(--link);stroke-width:2;"
	"vector-effect:non-scaling-stroke}";

static void append_text(struct eb_buf *page, const char *text)
{
	EB_AUTO_FREE char *visible = eb_escape(text);

	for (const char *at = visible; *at; at++)
		if (strchr("&<>\"'", *at))
			eb_buf_printf(page, "&#%d;", *at);
		else
			eb_buf_append(page, at, 1);
}

void eb_html_fill(struct eb_buf *page, const char *markup, const char *const *texts)
{
	for (const char *hole = NULL; (hole = strstr(markup, "%s")); markup = hole + 2) {
		assert(*texts);
		eb_buf_append(page, markup, (size_t)(hole - markup));
		append_text(page, *texts++);
	}
	assert(!*texts);
	eb_buf_append(page, markup, strlen(markup));
}

char *eb_url_of(const char *start, const char *namespace_name, const char *path, const char *end)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf encoded = { 0 };

	eb_url_encode(&encoded, path);
	return eb_format("%s%s/%s%s", start, namespace_name, eb_buf_text(&encoded), end);
}

static void add_trail(struct eb_buf *page, const struct eb_address *address)
{
	EB_AUTO_FREE char *top = eb_url_of(EB_PAGES, address->namespace_name, "", "");

	EB_HTML(page, " / <a href=\"%s\">%s</a>", top, address->namespace_name);
	for (const char *part = address->path; *part; part += *part == '/') {
		size_t size = strcspn(part, "/");
		EB_AUTO_FREE char *name = eb_format("%.*s", (int)size, part);
		EB_AUTO_FREE char *path =
			eb_format("%.*s", (int)(part + size - address->path), address->path);
		EB_AUTO_FREE char *url = eb_url_of(EB_PAGES, address->namespace_name, path,
						   part[size] || address->is_directory ? "/" : "");

		EB_HTML(page, " / <a href=\"%s\">%s</a>", url, name);
		part += size;
	}
}

void eb_page_begin(struct eb_buf *page, const struct eb_address *address)
{
	const char *title = address->path[0] ? address->path : address->namespace_name;

	EB_HTML(page,
		"<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
		"<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">"
		"<link rel=\"icon\" href=\"data:,\"><title>%s%setcdblob</title>",
		title, *title ? " - " : "");
	eb_buf_printf(page, "<style>%s</style></head>\n<body><h1><a href=\"/\">etcdblob</a>",
		      style);
	if (address->namespace_name[0])
		add_trail(page, address);
	EB_MARKUP(page, "</h1>\n");
}

void eb_page_time(struct eb_buf *page, int64_t wall_ns)
{
	struct eb_short_text time = eb_text_time(wall_ns);

	eb_buf_printf(page, "<time datetime=\"%s\">%.10s %.8s UTC</time>", time.text, time.text,
		      time.text + strlen("YYYY-MM-DDT"));
}

enum MHD_Result eb_page_send(struct eb_exchange *request, struct eb_buf *page)
{
	EB_MARKUP(page, "</body></html>\n");
	return eb_respond_with(request, MHD_HTTP_OK, "text/html; charset=utf-8", eb_buf_text(page));
}
