/* lookup.h - read entries, one at a time or by the page.
 *
 * Every read sees each change that was reported done before it began, on any host. In this folder
 * messages name the last part of a path at most, and an `out` entry may be NULL.
 */
#pragma once
#include "store/txn/name_state.h"

/* Sets entry->revision on -ENOENT too. A change to the same name soon afterwards builds on this
 * read and needs none of its own. */
int eb_lookup(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
	      struct eb_entry *entry, struct eb_error *err);

/* eb_lookup(), which in the same read checks the steps that led there. */
int eb_lookup_along(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_path_step *steps,
		    size_t step_count, const struct eb_name *name, struct eb_entry *entry,
		    struct eb_error *err);

struct eb_listed {
	char *name;
	int status; /* 0, or why the entry is unreadable: EB_E_CORRUPT, EB_E_TOO_NEW */
	struct eb_entry entry;
};

struct eb_page {
	struct eb_listed *items; /* in byte order */
	size_t count;
	bool more;
	int64_t next_limit;
};

/* The first page of a directory, or the one after `previous`, which must have said `more`. Each
 * page is read at its own revision, so, as with readdir, only names that stay put are sure to be
 * listed once. */
int eb_list(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t directory,
	    const struct eb_page *previous, struct eb_page *page, struct eb_error *err);

/* Replaces a page with the next, or an empty one with the first. */
int eb_list_next(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t directory,
		 struct eb_page *page, struct eb_error *err);

/* Asks for the settings and then the top directory's first page: a reply for meta->first_page. */
void eb_list_ask_first(const struct eb_keyspace *keys, struct eb_txn *txn);

void eb_page_clear(struct eb_page *page);

/* Every page. A visitor that returns non-zero ends the listing with that value. */
typedef int eb_list_visitor(const struct eb_listed *item, void *context, struct eb_error *err);
int eb_list_each(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t directory,
		 eb_list_visitor *visit, void *context, struct eb_error *err);

/* The same, reading the key. Does nothing for an entry that is no directory. */
int eb_entry_read_times(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_entry *entry,
			struct eb_error *err);
