#include "sync/selector.h"
#include "tests/support/support.h"

START_TEST(selectors_match_as_in_kubernetes)
{
	static const struct {
		const char *text;
		bool matches;
	} cases[] = {
		{ "", true },
		{ " \t", true },
		{ "env=prod", true },
		{ " env == prod ", true },
		{ "env=Prod", false },
		{ "env=pro", false },
		{ "env!=prod", false },
		{ "env!=dev", true },
		{ "missing!=x", true },
		{ "missing=", false },
		{ "blank=", true },
		{ "blank!=", false },
		{ "env in (dev, prod)", true },
		{ "env in(dev)", false },
		{ "env IN (prod)", true },
		{ "blank in (a,)", true },
		{ "missing in (a)", false },
		{ "env notin (dev,prod)", false },
		{ "env notin (dev)", true },
		{ "missing notin (a)", true },
		{ "env", true },
		{ "blank", true },
		{ "missing", false },
		{ "!env", false },
		{ "! missing", true },
		{ "example.com/team=a-1", true },
		{ "in in (in)", true },
		{ "env=prod,!missing,blank", true },
		{ "env in (prod,dev),missing", false },
	};
	EB_CLEANUP(eb_pairs_clear) struct eb_pairs labels = { 0 };

	eb_pairs_set(&labels, "env", eb_span_text("prod"));
	eb_pairs_set(&labels, "blank", eb_span_text(""));
	eb_pairs_set(&labels, "in", eb_span_text("in"));
	eb_pairs_set(&labels, "example.com/team", eb_span_text("a-1"));
	for (size_t i = 0; i < EB_COUNT(cases); i++) {
		EB_CLEANUP(eb_selector_clear) struct eb_selector selector = { 0 };
		struct eb_error err = { 0 };

		ASSERT_OK(eb_selector_parse(cases[i].text, &selector, &err), &err);
		ck_assert_msg(eb_selector_matches(&selector, &labels) == cases[i].matches, "%s",
			      cases[i].text);
	}
}
END_TEST

START_TEST(a_bad_selector_is_refused_with_its_place)
{
	static const char *const cases[][2] = {
		{ ",", "a label's name before ','" },
		{ "a=b,", "a label's name at the end" },
		{ "=b", "a label's name before '=b'" },
		{ "!", "a label's name at the end" },
		{ "!a=b", "',' before '=b'" },
		{ "a===b", "',' before '=b'" },
		{ "a=b c=d", "',' before 'c=d'" },
		{ "a b", "notin or ',' before 'b'" },
		{ "a>1", "before '>1'" },
		{ "a in b", "'(' before 'b'" },
		{ "a in ()", "a value before ')'" },
		{ "a in (b", "')' at the end" },
		{ "a in (b c)", "')' before 'c)'" },
		{ "-a", "cannot name a label" },
		{ "a=b*", "cannot be a label's value" },
	};

	for (size_t i = 0; i < EB_COUNT(cases); i++) {
		struct eb_selector selector;
		struct eb_error err = { 0 };

		ck_assert_int_eq(eb_selector_parse(cases[i][0], &selector, &err), -EINVAL);
		ASSERT_CONTAINS(err.cause, cases[i][1]);
		ck_assert_uint_eq(selector.count, 0);
	}
}
END_TEST

TEST_SUITE("selector", selectors_match_as_in_kubernetes, a_bad_selector_is_refused_with_its_place)
