/* file.h - the bytes of a rescued draft. Numbers are little-endian.
 *
 *   "etcdblob-rescue\n", u32 version (1), u32 length, RescueHeader, SHA-256 id of all that
 *   blocks, in rising order: u64 offset, u32 length, chunk id, link, the chunk in its stored form
 *   a last block of length 0, at the offset where the content ends
 *
 * A block is a chunk as etcd would hold it: compressed, named by its hash, and sealed if the
 * namespace is. Its link is the id of the link before it (at first, the header's id), its offset
 * and its chunk id. So no block can be changed, moved or left out unnoticed, and in a sealed file
 * the header cannot either. What no block covers is zeros, or the source's bytes.
 */
#pragma once
#include "chunk/crypto.h"
#include "chunk/cut.h"
#include "chunk/id.h"
#include "proto/rescue.pb-c.h"

#define EB_RESCUE_BLOCK_MAX EB_CHUNK_MAX

/* Borrows the descriptor and the cipher, which may be NULL. */
struct eb_rescue_file {
	int fd;
	const struct eb_cipher *cipher;
	struct eb_id link;
	uint64_t size;	   /* of the content */
	uint64_t position; /* where the last block ended */
};

int eb_rescue_write_header(struct eb_rescue_file *file, const Etcdblob__RescueHeader *header,
			   struct eb_error *err);

/* Empty bytes, at the content's size, end the file. */
int eb_rescue_write_block(struct eb_rescue_file *file, uint64_t offset, struct eb_span bytes,
			  struct eb_error *err);

/* Needs no cipher. Free the header with eb_message_free(). */
int eb_rescue_read_header(struct eb_rescue_file *file, Etcdblob__RescueHeader **header,
			  struct eb_error *err);

/* Replaces the contents of `bytes`, which are empty at the end. */
int eb_rescue_read_block(struct eb_rescue_file *file, uint64_t *offset, struct eb_buf *bytes,
			 struct eb_error *err);
