/* settings.h - a namespace's settings, their defaults and their bounds. */
#pragma once
#include "chunk/codec.h"
#include "store/format/types.h"

#define EB_FORMAT 2
#define EB_STORE_ID_SIZE 16
#define EB_DEFAULT_KEEP 10
#define EB_KEEP_MAX 1000
#define EB_DAY_MS (24 * INT64_C(3600000))
#define EB_DEFAULT_KEEP_FOR_MS (7 * EB_DAY_MS)
#define EB_DEFAULT_KEEP_REMOVED_MS (90 * EB_DAY_MS)
#define EB_PERIOD_MAX_MS (36500 * EB_DAY_MS)

struct eb_settings {
	uint32_t format;		    /* as read; they are always written in EB_FORMAT */
	uint8_t store_id[EB_STORE_ID_SIZE]; /* random: tells a namespace from a later namesake */
	enum eb_codec codec;		    /* fixed for the namespace's life */
	uint32_t keep;			    /* generations of each name, the current one included */
	bool keep_exactly; /* otherwise `keep` is the fewest, and retention.h has the rest */
	int64_t keep_for_ms;
	int64_t keep_removed_ms;
	uint64_t limit_bytes; /* of stored chunks; 0: none */
	struct eb_pairs labels;
	struct eb_buf wrapped_key; /* empty: not encrypted */
	char key_fingerprint[65];
	bool rekeying; /* a rekey has not finished; only a hint, since the ring decides */
	int64_t created_ns;
	bool incomplete; /* a restore has not finished, so the namespace cannot be opened */
	int64_t revision;
};

struct eb_settings eb_settings_default(void);
void eb_settings_copy(struct eb_settings *to, const struct eb_settings *from);
void eb_settings_clear(struct eb_settings *settings);

/* The shortest time after which history expires. */
int64_t eb_settings_shortest_period_ms(const struct eb_settings *settings);

/* 1 to 63 letters, digits, '.', '_' and '-', starting with a letter or digit. */
int eb_namespace_check_name(const char *name, struct eb_error *err);

/* Kubernetes' rules for label keys and values. */
int eb_label_check(const char *name, const char *value, struct eb_error *err);

/* -EINVAL for retention or labels out of bounds. */
int eb_settings_check(const struct eb_settings *settings, struct eb_error *err);
