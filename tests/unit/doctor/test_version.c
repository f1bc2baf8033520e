#include "doctor/doctor.h"
#include "tests/support/support.h"

START_TEST(each_release_gets_its_grade_and_the_release_to_move_to)
{
	static const struct {
		const char *version;
		enum eb_grade grade;
		const char *said;
		const char *remedy;
	} cases[] = {
		{ "2.3.8", EB_GRADE_FAULT, "too old", "3.5.33" },
		{ "3.3.27", EB_GRADE_FAULT, "too old", "3.5.33" },
		{ "3.4.19", EB_GRADE_WARNING, "refuses gc", "3.5.33" },
		{ "3.4.35", EB_GRADE_WARNING, "drop a deletion", "3.5.33" },
		{ "3.4.37", EB_GRADE_WARNING, "3.4.37 can corrupt", "3.5.33" },
		{ "3.4.38", EB_GRADE_WARNING, "3.4.38 lets a user", "3.5.33" },
		{ "3.4.43", EB_GRADE_WARNING, "3.4.43 lets a user", "3.5.33" },
		{ "3.4.44", EB_GRADE_WARNING, "3.4.44 lets a watch", "3.5.33" },
		{ "3.5.2", EB_GRADE_FAULT, "lose committed writes", "3.5.33" },
		{ "3.5.22", EB_GRADE_WARNING, "3.5.22 can corrupt", "3.5.33" },
		{ "3.5.29", EB_GRADE_WARNING, "3.5.29 lets a user", "3.5.33" },
		{ "3.5.32", EB_GRADE_WARNING, "3.5.32 lets a watch", "3.5.33" },
		{ "3.5.33", EB_GRADE_OK, "no flaw", NULL },
		{ "3.6.0-rc.1", EB_GRADE_WARNING, "can corrupt", "3.6.14" },
		{ "3.6.10", EB_GRADE_WARNING, "3.6.10 lets a user", "3.6.14" },
		{ "3.6.11", EB_GRADE_WARNING, "3.6.11 lets a watch", "3.6.14" },
		{ "3.6.14", EB_GRADE_OK, "no flaw", NULL },
		{ "3.7.0", EB_GRADE_WARNING, "3.7.0 lets a watch", "3.7.1" },
		{ "3.7.1", EB_GRADE_OK, "no flaw", NULL },
		{ "4.0.0", EB_GRADE_OK, "no flaw", NULL },
		{ "3.5", EB_GRADE_WARNING, "no release", "3.4" },
		{ "3.5.", EB_GRADE_WARNING, "no release", "3.4" },
		{ "", EB_GRADE_WARNING, "no release", "3.4" },
	};

	for (size_t i = 0; i < EB_COUNT(cases); i++) {
		EB_CLEANUP(eb_findings_clear) struct eb_findings findings = { 0 };

		eb_doctor_grade_version(cases[i].version, &findings);
		ck_assert_uint_eq(findings.count, 1);
		ck_assert_msg(findings.items[0].grade == cases[i].grade, "%s", cases[i].version);
		ASSERT_CONTAINS(findings.items[0].message, cases[i].said);
		if (cases[i].remedy)
			ASSERT_CONTAINS(findings.items[0].remedy, cases[i].remedy);
		else
			ck_assert_ptr_null(findings.items[0].remedy);
	}
}
END_TEST

TEST_SUITE("doctor_version", each_release_gets_its_grade_and_the_release_to_move_to)
