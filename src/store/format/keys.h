/* keys.h - where everything of a namespace lies in etcd. docs/format.md has the table.
 *
 * Keys are returned by value, for use within one expression: eb_key(keys, area).text.
 */
#pragma once
#include "chunk/codec.h"
#include "store/format/types.h"

#define EB_DEFAULT_PREFIX "/etcdblob"
#define EB_DEFAULT_NAMESPACE "default"

#define EB_PREFIX_MAX 200

/* What clients watch lies under EB_AREA_META, apart from chunks, stamps and leased bookkeeping. */
#define EB_AREA_META "meta/"
#define EB_AREA_SETTINGS "meta/settings"
#define EB_AREA_PUBLICATION "meta/publication" /* see bundle/publication.h */
#define EB_AREA_ENTRY "meta/entry/"	       /* directory/name */
#define EB_AREA_TOUCHED "meta/touched/"	       /* directory */
#define EB_AREA_LOCK "meta/lock/"	       /* directory/name/holder */
#define EB_AREA_CLAIM "meta/claim/"	       /* directory/name */
#define EB_AREA_HOLD "meta/tie/"	       /* directory/name/..., as in hold_edges.h */
#define EB_AREA_NOTE "meta/note/"	       /* topic/id */
#define EB_AREA_PURGED "meta/note/purged/"     /* rewritten by each purge, to wake sync */
#define EB_AREA_NAME_NOTE "meta/name-note/"    /* directory/name */
#define EB_AREA_HISTORY "history/"	       /* directory/name */
#define EB_AREA_GENERATION "generation/"       /* history id/number */
#define EB_AREA_LAST "last/"
#define EB_AREA_LAST_NUMBER "last/number/"	 /* hash of the name */
#define EB_AREA_LAST_DIRECTORY "last/directory/" /* hash of the name */
#define EB_AREA_PLACE "place/"		/* directory; exists exactly while the directory does */
#define EB_AREA_MOVES "moves"		/* rewritten by each move of a directory to another */
#define EB_AREA_NEW_HOLD "holding"	/* rewritten by each new hold */
#define EB_AREA_DATA "data/"		/* chunk */
#define EB_AREA_STAMP "stamp/"		/* chunk */
#define EB_AREA_DAMAGED "damaged/"	/* chunk */
#define EB_AREA_UPKEEP "upkeep/"	/* hints about this cluster, which no backup carries */
#define EB_AREA_TICKET "upkeep/ticket/" /* random */
#define EB_AREA_LAST_PASS "upkeep/pass"
#define EB_AREA_CLOCK "upkeep/clock"
#define EB_AREA_TALLY "upkeep/tally"	   /* see stamps.c */
#define EB_AREA_SHED "upkeep/shed"	   /* see shed.c */
#define EB_AREA_FENCE "upkeep/fence"	   /* see gc.c */
#define EB_AREA_SYNC_PAUSE "upkeep/pause/" /* see sync/pause.h */
#define EB_AREA_BACKUP_STATUS "backup/status"
#define EB_AREA_LEASED "leased/"
#define EB_AREA_BACKUP_LOCK "leased/backup"
#define EB_AREA_WRITER "leased/writer/"	  /* random */
#define EB_AREA_RECEIPT "leased/receipt/" /* random */
#define EB_AREA_PIN "leased/pin/"	  /* random */

/* Where a namespace lies, and how its values are encoded. All zeros gives keys relative to any. */
struct eb_keyspace {
	char root[EB_PREFIX_MAX + EB_NAMESPACE_MAX + 3]; /* "<prefix>/<namespace>/" */
	size_t root_size;
	struct eb_coding coding; /* its cipher is borrowed */
};

struct eb_key {
	char text[1024];
};

/* Checks both parts; NULL is the default. With a name of "", the root is "<prefix>/". */
int eb_keyspace_make(const char *prefix, const char *name, struct eb_keyspace *keys,
		     struct eb_error *err);

struct eb_key eb_key(const struct eb_keyspace *keys, const char *area);
struct eb_key eb_key_number(const struct eb_keyspace *keys, const char *area, uint64_t number);
struct eb_key eb_key_chunk(const struct eb_keyspace *keys, const char *area,
			   const struct eb_id *id);
struct eb_key eb_key_name(const struct eb_keyspace *keys, const char *area,
			  const struct eb_name *name);

struct eb_key eb_key_generation(const struct eb_keyspace *keys, uint64_t history, uint64_t number);

/* For what outlasts a purge, which must leave no name behind. */
struct eb_key eb_key_name_hash(const struct eb_keyspace *keys, const char *area,
			       const struct eb_name *name);

/* Prefixes: all of one directory's names in an area; all that lies under one name. */
struct eb_key eb_key_in_directory(const struct eb_keyspace *keys, const char *area,
				  uint64_t directory);
struct eb_key eb_key_under_name(const struct eb_keyspace *keys, const char *area,
				const struct eb_name *name);

/* What follows the area in a key, or NULL if the key lies elsewhere. */
const char *eb_key_within(const struct eb_keyspace *keys, const char *area, const char *key);

/* These parse what eb_key_within() returned, NULL included. A name may be followed by "/more":
 * *rest then points at "more", else it is NULL. With no `rest`, nothing may follow. */
bool eb_key_parse_number(const char *text, uint64_t *number);
bool eb_key_parse_name(const char *text, struct eb_name *name, const char **rest);
bool eb_key_parse_generation(const char *text, uint64_t *history, uint64_t *number);
