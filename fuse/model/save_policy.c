#include "fuse/model/save_policy.h"

void eb_story_wrote(struct eb_draft_story *story)
{
	story->written = true;
	story->closed = false;
	story->killed = false;
}

void eb_story_resized(struct eb_draft_story *story, bool to_zero)
{
	if (to_zero)
		*story = (struct eb_draft_story){ 0 };
	story->closed = false;
}

void eb_story_killed(struct eb_draft_story *story, bool responsible)
{
	if (responsible || !story->written)
		story->killed = true;
}

bool eb_occasion_needs_holding(enum eb_occasion occasion)
{
	return occasion == EB_AT_CLOSE || occasion == EB_AT_UNMOUNT || occasion == EB_AT_STOP;
}

static bool cut_off(const struct eb_case *facts)
{
	if (facts->occasion == EB_AT_UNMOUNT)
		return !facts->story.closed || facts->holding == EB_HELD;
	if (facts->occasion == EB_AT_STOP)
		return !facts->story.closed || facts->holding != EB_HELD_BY_NOBODY;
	return false;
}

enum eb_draft_verdict eb_draft_verdict_of(const struct eb_case *facts)
{
	if (facts->occasion == EB_AT_CLOSE && facts->holding != EB_HELD_BY_NOBODY)
		return EB_DRAFT_WAIT;
	if (!facts->rewrite || facts->publish_partial)
		return EB_DRAFT_PUBLISH;
	if (facts->story.killed || facts->story.write_failed || cut_off(facts))
		return EB_DRAFT_ABANDON;
	return EB_DRAFT_PUBLISH;
}
