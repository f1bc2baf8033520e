/* rig.h - a client of a fresh namespace, and ways to look behind the store's back. */
#pragma once
#include <pthread.h>
#include <stdatomic.h>

#include "store/read/reader.h"
#include "store/space/gc_policy.h"
#include "store/store.h"
#include "tests/support/etcd_server.h"
#include "tests/support/fault.h"
#include "tests/support/support.h"

struct rig {
	struct eb_etcd *etcd;
	struct eb_store *store;
	struct eb_error err;
};

/* Keeps one generation, and removed names for a long time, unless `settings` is given. `config` may
 * be NULL; its namespace is ignored. */
struct rig rig_open(struct etcd_server *server, const struct eb_settings *settings,
		    const struct eb_store_config *config);

/* Another client of the same namespace, with a connection and caches of its own. */
struct rig rig_join(struct etcd_server *server, const struct rig *other);
void rig_close(struct rig *rig);
#define RIG EB_CLEANUP(rig_close) struct rig

struct eb_settings rig_keeping(uint32_t generations);
void rig_retain(struct rig *rig, uint32_t generations, int64_t removed_ms);

/* Seeded content, which the caller clears. */
struct eb_buf rig_noise(uint64_t seed, size_t size);
struct eb_buf rig_text(uint64_t seed, size_t size);
#define BYTES EB_CLEANUP(eb_buf_clear) struct eb_buf

/* Makes the directories that the path has never had. */
struct eb_name rig_name(struct rig *rig, const char *path);

/* A "try" returns the store's code, with the message in rig->err. The others must succeed. */
int rig_try_put(struct rig *rig, const char *path, const struct eb_buf *content);
int rig_try_get(struct rig *rig, const char *path, uint64_t generation, struct eb_buf *content);
void rig_put(struct rig *rig, const char *path, const struct eb_buf *content);
void rig_put_noise(struct rig *rig, const char *path, uint64_t seed, size_t size);
void rig_assert_holds(struct rig *rig, const char *path, const struct eb_buf *content);
void rig_assert_others_read(struct rig *rig, const char *path, const struct eb_buf *content);
void rig_put_string(struct rig *rig, const char *path, const char *text);
void rig_assert_string(struct rig *rig, const char *path, const char *text);
struct eb_reader *rig_open_reader(struct rig *rig, const char *path);
void rig_remove(struct rig *rig, const char *path);
void rig_purge(struct rig *rig, const char *path);
struct eb_collect_report rig_collect(struct rig *rig);

/* Verification finds nothing wrong. */
void rig_assert_sound(struct rig *rig);

/* An eb_sink that appends to an eb_buf. */
int rig_append(struct eb_span bytes, void *buf, struct eb_error *err);

/* Straight to etcd. */
int64_t rig_count_top(struct rig *rig, const char *area); /* the names in the top directory */
int64_t rig_count(struct rig *rig, const char *area);
void rig_raw_get(struct rig *rig, const char *key, struct eb_buf *value);
void rig_raw_put(struct rig *rig, const char *key, struct eb_span value);
void rig_raw_delete(struct rig *rig, const char *key);

/* The root of a file's current generation, and one of the items that its manifest lists. */
struct eb_chunk_ref rig_root(struct rig *rig, const char *path);
struct eb_chunk_ref rig_item(struct rig *rig, const char *path, size_t index);

uint64_t rig_bytes_sent(const struct rig *rig);

/* A fault hook that holds up the transactions of every thread but one. */
struct rig_stall {
	pthread_t spared;
	atomic_bool over;
	atomic_int reached;
	atomic_int left;
};
enum eb_fault rig_stall_others(const struct eb_fault_target *attempt, void *context);

/* A suite whose tests share one etcd. */
Suite *rig_suite(const char *name, const TTest *const *tests, size_t count);

#define RIG_SUITE(name, ...)                                                                       \
	Suite *test_suite(void)                                                                    \
	{                                                                                          \
		const TTest *const tests[] = { __VA_ARGS__ };                                      \
		return rig_suite(name, tests, EB_COUNT(tests));                                    \
	}
