#include <stddef.h>

#include "fuse/model/save_policy.h"
#include "tests/support/support.h"

static struct eb_save_inputs finished_rewrite(enum eb_save_trigger trigger)
{
	struct eb_save_inputs inputs = { .trigger = trigger, .rewrite = true };

	eb_draft_state_resized(&inputs.state, true);
	eb_draft_state_wrote(&inputs.state);
	inputs.state.closed = true;
	return inputs;
}

#define ASSERT_DECISION(inputs, expected) ck_assert_int_eq(eb_save_decide(&(inputs)), expected)

START_TEST(a_close_publishes_only_if_nobody_holds_the_file)
{
	struct eb_save_inputs inputs = finished_rewrite(EB_AT_CLOSE);

	ASSERT_DECISION(inputs, EB_DRAFT_PUBLISH);
	inputs.writers = EB_WRITERS_SOME;
	ASSERT_DECISION(inputs, EB_DRAFT_WAIT);
	inputs.writers = EB_WRITERS_UNKNOWN;
	ASSERT_DECISION(inputs, EB_DRAFT_WAIT);
	inputs.publish_partial = true;
	ASSERT_DECISION(inputs, EB_DRAFT_WAIT);
}

START_TEST(sync_and_release_do_not_ask_who_holds_it)
{
	const enum eb_save_trigger occasions[] = { EB_AT_SYNC, EB_AT_RELEASE };

	for (size_t i = 0; i < EB_COUNT(occasions); i++) {
		struct eb_save_inputs inputs = finished_rewrite(occasions[i]);

		inputs.writers = EB_WRITERS_SOME;
		ck_assert(!eb_trigger_needs_writers(occasions[i]));
		ASSERT_DECISION(inputs, EB_DRAFT_PUBLISH);
	}
}

START_TEST(a_killed_writer_loses_only_a_rewrite)
{
	for (int trigger = EB_AT_CLOSE; trigger <= EB_AT_STOP; trigger++) {
		struct eb_save_inputs inputs = finished_rewrite(trigger);

		eb_draft_state_killed(&inputs.state, true);
		ASSERT_DECISION(inputs, EB_DRAFT_ABANDON);
		inputs.publish_partial = true;
		ASSERT_DECISION(inputs, EB_DRAFT_PUBLISH);
		inputs.publish_partial = false;
		inputs.rewrite = false;
		ASSERT_DECISION(inputs, EB_DRAFT_PUBLISH);
	}
}

START_TEST(a_killed_bystander_counts_only_before_the_first_write)
{
	struct eb_save_inputs inputs = finished_rewrite(EB_AT_CLOSE);

	eb_draft_state_killed(&inputs.state, false);
	ASSERT_DECISION(inputs, EB_DRAFT_PUBLISH);
	eb_draft_state_resized(&inputs.state, true);
	eb_draft_state_killed(&inputs.state, false);
	ASSERT_DECISION(inputs, EB_DRAFT_ABANDON);
}

START_TEST(a_later_write_clears_a_kill_but_not_a_failed_write)
{
	struct eb_save_inputs inputs = finished_rewrite(EB_AT_SYNC);

	eb_draft_state_killed(&inputs.state, true);
	eb_draft_state_wrote(&inputs.state);
	ASSERT_DECISION(inputs, EB_DRAFT_PUBLISH);
	inputs.state.write_failed = true;
	eb_draft_state_wrote(&inputs.state);
	eb_draft_state_resized(&inputs.state, false);
	ASSERT_DECISION(inputs, EB_DRAFT_ABANDON);
	eb_draft_state_resized(&inputs.state, true);
	ASSERT_DECISION(inputs, EB_DRAFT_PUBLISH);
}

START_TEST(the_end_of_the_mount_publishes_no_rewrite_that_it_cut_off)
{
	struct eb_save_inputs stop = finished_rewrite(EB_AT_STOP);
	struct eb_save_inputs unmount = finished_rewrite(EB_AT_UNMOUNT);

	ASSERT_DECISION(stop, EB_DRAFT_PUBLISH);
	stop.writers = unmount.writers = EB_WRITERS_UNKNOWN;
	ASSERT_DECISION(stop, EB_DRAFT_ABANDON);
	ASSERT_DECISION(unmount, EB_DRAFT_PUBLISH);
	unmount.writers = EB_WRITERS_SOME;
	ASSERT_DECISION(unmount, EB_DRAFT_ABANDON);
	stop.writers = unmount.writers = EB_WRITERS_NONE;
	eb_draft_state_wrote(&stop.state);
	eb_draft_state_wrote(&unmount.state);
	ASSERT_DECISION(stop, EB_DRAFT_ABANDON);
	ASSERT_DECISION(unmount, EB_DRAFT_ABANDON);
}

TEST_SUITE("save policy", a_close_publishes_only_if_nobody_holds_the_file,
	   sync_and_release_do_not_ask_who_holds_it, a_killed_writer_loses_only_a_rewrite,
	   a_killed_bystander_counts_only_before_the_first_write,
	   a_later_write_clears_a_kill_but_not_a_failed_write,
	   the_end_of_the_mount_publishes_no_rewrite_that_it_cut_off)
