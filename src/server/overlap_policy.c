#include "server/overlap_policy.h"

#include <string.h>

/* A refused run starts nothing new, but waits for what it has begun before it saves again. */
#define REFUSAL_LASTS_MS (INT64_C(6) * 3600 * 1000)

bool eb_is_comparable(const struct eb_state_info *info)
{
	return eb_is_state(info) && info->whole && info->lineage[0];
}

/* O4. Encrypting the same state again changes its bytes, but not their number. */
static bool is_echo(const struct eb_unlocked_save *save)
{
	return save->seen.just_read && save->seen.generation_id == save->current->id &&
	       save->next.serial == save->current->state.serial &&
	       (save->same_bytes || save->seen.was_missing ||
		(save->next.kind == EB_STATE_ENCRYPTED && save->size == save->current->root.size));
}

enum eb_overlap eb_overlap_judge(const struct eb_unlocked_save *save, int64_t now_ms)
{
	const struct eb_state_info *current = &save->current->state;

	if (!eb_is_comparable(current) || !eb_is_comparable(&save->next))
		return EB_OVERLAP_NONE;

	bool related = strcmp(current->lineage, save->next.lineage) == 0;
	bool known = !save->proxied && save->seen.generation_id;
	bool up_to_date = known && save->seen.generation_id == save->current->id;

	if (related && is_echo(save))
		return EB_OVERLAP_CERTAIN;
	if (save->same_bytes || (up_to_date && save->seen.just_read)) /* a repeat, or O3 */
		return EB_OVERLAP_NONE;
	if (!related || save->next.serial <= current->serial) /* O1 */
		return EB_OVERLAP_CERTAIN;
	if (up_to_date)
		return EB_OVERLAP_NONE;

	bool may_be_next_try = now_ms < save->refusal.until_ms &&
			       (save->next.serial <= save->refusal.next_serial ||
				save->next.serial > current->serial + 1);

	return known || may_be_next_try ? EB_OVERLAP_POSSIBLE : EB_OVERLAP_NONE;
}

struct eb_refusal eb_refusal_after(struct eb_refusal earlier, const struct eb_state_info *current,
				   const struct eb_state_info *refused, int64_t now_ms)
{
	uint64_t highest = now_ms < earlier.until_ms ? earlier.next_serial : 0;
	uint64_t tried =
		eb_is_state(refused) ? refused->serial : EB_MAX(highest, current->serial + 1);

	return (struct eb_refusal){ EB_MAX(highest, tried + 1), now_ms + REFUSAL_LASTS_MS };
}
