#include <stddef.h>

#include "fuse/model/save_policy.h"
#include "tests/support/support.h"

static struct eb_case finished_rewrite(enum eb_occasion occasion)
{
	struct eb_case facts = { .occasion = occasion, .rewrite = true };

	eb_story_resized(&facts.story, true);
	eb_story_wrote(&facts.story);
	facts.story.closed = true;
	return facts;
}

#define ASSERT_VERDICT(facts, expected) ck_assert_int_eq(eb_draft_verdict_of(&(facts)), expected)

START_TEST(a_close_publishes_only_if_nobody_holds_the_file)
{
	struct eb_case facts = finished_rewrite(EB_AT_CLOSE);

	ASSERT_VERDICT(facts, EB_DRAFT_PUBLISH);
	facts.holding = EB_HELD;
	ASSERT_VERDICT(facts, EB_DRAFT_WAIT);
	facts.holding = EB_HELD_PERHAPS;
	ASSERT_VERDICT(facts, EB_DRAFT_WAIT);
	facts.publish_partial = true;
	ASSERT_VERDICT(facts, EB_DRAFT_WAIT);
}

START_TEST(sync_and_release_do_not_ask_who_holds_it)
{
	const enum eb_occasion occasions[] = { EB_AT_SYNC, EB_AT_RELEASE };

	for (size_t i = 0; i < EB_COUNT(occasions); i++) {
		struct eb_case facts = finished_rewrite(occasions[i]);

		facts.holding = EB_HELD;
		ck_assert(!eb_occasion_needs_holding(occasions[i]));
		ASSERT_VERDICT(facts, EB_DRAFT_PUBLISH);
	}
}

START_TEST(a_killed_writer_loses_only_a_rewrite)
{
	for (int occasion = EB_AT_CLOSE; occasion <= EB_AT_STOP; occasion++) {
		struct eb_case facts = finished_rewrite(occasion);

		eb_story_killed(&facts.story, true);
		ASSERT_VERDICT(facts, EB_DRAFT_ABANDON);
		facts.publish_partial = true;
		ASSERT_VERDICT(facts, EB_DRAFT_PUBLISH);
		facts.publish_partial = false;
		facts.rewrite = false;
		ASSERT_VERDICT(facts, EB_DRAFT_PUBLISH);
	}
}

START_TEST(a_killed_bystander_counts_only_before_the_first_write)
{
	struct eb_case facts = finished_rewrite(EB_AT_CLOSE);

	eb_story_killed(&facts.story, false);
	ASSERT_VERDICT(facts, EB_DRAFT_PUBLISH);
	eb_story_resized(&facts.story, true);
	eb_story_killed(&facts.story, false);
	ASSERT_VERDICT(facts, EB_DRAFT_ABANDON);
}

START_TEST(a_later_write_clears_a_kill_but_not_a_failed_write)
{
	struct eb_case facts = finished_rewrite(EB_AT_SYNC);

	eb_story_killed(&facts.story, true);
	eb_story_wrote(&facts.story);
	ASSERT_VERDICT(facts, EB_DRAFT_PUBLISH);
	facts.story.write_failed = true;
	eb_story_wrote(&facts.story);
	eb_story_resized(&facts.story, false);
	ASSERT_VERDICT(facts, EB_DRAFT_ABANDON);
	eb_story_resized(&facts.story, true);
	ASSERT_VERDICT(facts, EB_DRAFT_PUBLISH);
}

START_TEST(the_end_of_the_mount_publishes_no_rewrite_that_it_cut_off)
{
	struct eb_case stop = finished_rewrite(EB_AT_STOP);
	struct eb_case unmount = finished_rewrite(EB_AT_UNMOUNT);

	ASSERT_VERDICT(stop, EB_DRAFT_PUBLISH);
	stop.holding = unmount.holding = EB_HELD_PERHAPS;
	ASSERT_VERDICT(stop, EB_DRAFT_ABANDON);
	ASSERT_VERDICT(unmount, EB_DRAFT_PUBLISH);
	unmount.holding = EB_HELD;
	ASSERT_VERDICT(unmount, EB_DRAFT_ABANDON);
	stop.holding = unmount.holding = EB_HELD_BY_NOBODY;
	eb_story_wrote(&stop.story);
	eb_story_wrote(&unmount.story);
	ASSERT_VERDICT(stop, EB_DRAFT_ABANDON);
	ASSERT_VERDICT(unmount, EB_DRAFT_ABANDON);
}

TEST_SUITE("mount_verdict", a_close_publishes_only_if_nobody_holds_the_file,
	   sync_and_release_do_not_ask_who_holds_it, a_killed_writer_loses_only_a_rewrite,
	   a_killed_bystander_counts_only_before_the_first_write,
	   a_later_write_clears_a_kill_but_not_a_failed_write,
	   the_end_of_the_mount_publishes_no_rewrite_that_it_cut_off)
