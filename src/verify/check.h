/* check.h - read chunk refs from etcd and check them, remembering each result. For verify.c. */
#pragma once
#include "base/map.h"
#include "verify/verify.h"

/* Fill in the first four fields. The revision may be moved on; results stay true. */
struct eb_checker {
	const struct eb_ctx *ctx;
	struct eb_meta *meta;
	const struct eb_verify_options *options;
	int64_t revision;

	struct eb_map refs;
	struct eb_map whole;   /* a set of chunk ids */
	struct eb_map damaged; /* likewise; a missing chunk is damaged */
	uint64_t bytes;
};

void eb_checker_clear(struct eb_checker *checker);

/* Fails only if etcd does. *reason is NULL for a whole chunk ref, and otherwise lasts as long as
 * the checker. */
int eb_check_ref(struct eb_checker *checker, const struct eb_chunk_ref *ref, const char **reason,
		 struct eb_error *err);

/* The same for many, in fewer calls. Sets *damaged if any is. */
int eb_check_refs(struct eb_checker *checker, const struct eb_chunk_ref *refs, size_t count,
		  bool *damaged, struct eb_error *err);
