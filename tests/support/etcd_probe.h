/* etcd_probe.h - single keys and recorded watches, for the tests of the etcd client. */
#pragma once
#include <stdatomic.h>

#include "etcd/watch.h"
#include "tests/support/etcd_server.h"
#include "tests/support/support.h"

/* The configuration must be accepted. */
struct eb_etcd *probe_open(struct eb_etcd_config config);

int probe_try_put(struct eb_etcd *etcd, const char *key, const char *value, struct eb_error *err);

/* These must succeed. A put returns its revision; a missing key has version 0. */
int64_t probe_put(struct eb_etcd *etcd, const char *key, const char *value);
int64_t probe_version(struct eb_etcd *etcd, const char *key);

/* What a watch has been told so far. */
struct watch_record {
	struct eb_watch *watch;
	atomic_int lives;
	atomic_int losses;
	atomic_int batches;
	atomic_int puts;
	atomic_int deletes;
	_Atomic int64_t revision; /* of the last `live` or event */
	_Atomic size_t value_bytes;
	struct eb_error why; /* of the first loss */
};

void watch_record_start(struct watch_record *record, struct eb_etcd *etcd, const char *prefix);
void watch_record_stop(struct watch_record *record);

#define AWAIT_COUNT(counter, count) probe_await(&(counter), count, #counter)
void probe_await(const atomic_int *counter, int count, const char *name);
