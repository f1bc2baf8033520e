#include "server/overlap.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/system.h"
#include "base/text.h"
#include "store/read/examine.h"
#include "store/tree/create.h"
#include "store/tree/lookup.h"
#include "terraform/resources.h"

#define REFUSAL_XATTR "user.etcdblob.refused" /* "NEXT_SERIAL UNTIL_MS" */

struct eb_overlap_check {
	const struct eb_state *state;
	struct eb_name name;
	struct eb_entry current;
	struct eb_state_scan scan;
	uint64_t size;
	bool keeps_body; /* its resources may have to be compared */
	struct eb_buf body;
};

static int64_t now_ms(void)
{
	return eb_wall_ns() / EB_NS_PER_MS;
}

static struct eb_refusal refusal_of(const struct eb_entry *entry)
{
	const struct eb_pair *pair = eb_pairs_find(&entry->xattrs, REFUSAL_XATTR);
	struct eb_refusal refusal = { 0 };
	char *rest = NULL;

	if (pair) {
		refusal.next_serial = strtoull((const char *)pair->value, &rest, 10);
		refusal.until_ms = strtoll(rest, NULL, 10);
	}
	return refusal;
}

struct eb_overlap_check *eb_overlap_start(const struct eb_state *state, const struct eb_name *name,
					  struct eb_entry *current)
{
	struct eb_overlap_check *check = EB_NEW(struct eb_overlap_check);
	uint64_t seen = state->seen->generation_id;

	check->state = state;
	check->name = *name;
	check->current = *current;
	*current = (struct eb_entry){ 0 };
	check->keeps_body = (seen && seen != check->current.generation.id) ||
			    now_ms() < refusal_of(&check->current).until_ms;
	return check;
}

void eb_overlap_feed(struct eb_overlap_check *check, struct eb_span bytes)
{
	eb_state_scan_feed(&check->scan, bytes);
	check->size += bytes.size;
	if (check->keeps_body && check->size <= EB_COMPARED_STATE_MAX)
		eb_buf_append(&check->body, bytes.data, bytes.size);
}

bool eb_overlap_applies(const struct eb_overlap_check *check)
{
	struct eb_state_info next = eb_state_scan_result(&check->scan);

	return eb_is_comparable(&next);
}

static int append(struct eb_span bytes, void *buffer, struct eb_error *err)
{
	(void)err;
	eb_buf_append(buffer, bytes.data, bytes.size);
	return 0;
}

/* 1 if it is known to, or 0. */
static int keeps_resources(const struct eb_overlap_check *check, struct eb_error *err)
{
	EB_AUTO(eb_reader_close) struct eb_reader *reader = NULL;
	EB_CLEANUP(eb_buf_clear) struct eb_buf current = { 0 };
	const struct eb_state *state = check->state;

	if (check->body.size != check->size ||
	    eb_entry_size(&check->current) > EB_COMPARED_STATE_MAX)
		return 0;

	int r = eb_reader_open_generation(state->ctx, state->store->io, &check->name,
					  &check->current.generation, check->current.revision,
					  &reader, err);

	if (r == 0)
		r = eb_reader_stream(state->ctx, reader, append, &current, err);
	return r < 0 ? r : eb_resources_kept(eb_buf_span(&current), eb_buf_span(&check->body));
}

/* Format 1 has no record. A state that is damaged must not keep a good one from replacing it. */
static int examine_current(struct eb_overlap_check *check, struct eb_error *err)
{
	struct eb_generation *generation = &check->current.generation;

	if (!S_ISREG(check->current.mode) || generation->state.kind != EB_STATE_UNKNOWN)
		return 0;

	int r = eb_examine(check->state->ctx, check->state->store->io, &check->name, generation,
			   check->current.revision, &generation->state, err);

	return r == EB_E_CORRUPT ? 0 : r;
}

int eb_overlap_finish(struct eb_overlap_check *check, bool same_bytes, struct eb_error *err)
{
	const struct eb_generation *current = &check->current.generation;
	const struct eb_unlocked_save save = {
		.current = current,
		.next = eb_state_scan_result(&check->scan),
		.size = check->size,
		.same_bytes = same_bytes,
		.seen = *check->state->seen,
		.proxied = check->state->proxied,
		.refusal = refusal_of(&check->current),
	};
	int r = examine_current(check, err);
	enum eb_overlap overlap = eb_overlap_judge(&save, now_ms());

	if (r < 0 || overlap == EB_OVERLAP_NONE)
		return r;
	if (overlap == EB_OVERLAP_POSSIBLE)
		r = keeps_resources(check, err);
	if (r != 0)
		return EB_MIN(r, 0);
	return eb_error_set(err, -ESTALE,
			    "this save (serial %" PRIu64
			    ") holds no lock, and may not build on the "
			    "current state (serial %" PRIu64 ", saved by %s); set lock_address and "
			    "unlock_address, so that runs take turns",
			    save.next.serial, current->state.serial, current->author);
}

int eb_overlap_note_failure(const struct eb_overlap_check *check, int code, struct eb_error *err)
{
	if (!check || (code != -ESTALE && code != EB_E_LOCKED && code != EB_E_CONFLICT))
		return code;

	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	const struct eb_state *state = check->state;
	struct eb_state_info refused = eb_state_scan_result(&check->scan);
	struct eb_error why = { 0 };
	int r = eb_lookup(state->ctx, state->store->meta, &check->name, &entry, &why);

	if (r == 0 && S_ISREG(entry.mode) && entry.generation.state.kind != EB_STATE_NONE) {
		struct eb_refusal refusal = eb_refusal_after(
			refusal_of(&entry), &entry.generation.state, &refused, now_ms());
		EB_AUTO_FREE char *text =
			eb_format("%" PRIu64 " %" PRId64, refusal.next_serial, refusal.until_ms);
		struct eb_xattr_change xattr = { .name = REFUSAL_XATTR,
						 .value = eb_span_text(text) };

		r = eb_set_attributes(state->ctx, state->store->meta, &check->name, 0,
				      &(struct eb_attributes){ .xattrs = &xattr, .xattr_count = 1 },
				      NULL, &why);
	}
	return r == 0 || r == -ENOENT ? code : eb_error_copy(err, r, &why);
}

void eb_overlap_free(struct eb_overlap_check *check)
{
	if (!check)
		return;
	eb_entry_clear(&check->current);
	eb_buf_clear(&check->body);
	free(check);
}
