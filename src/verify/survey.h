/* survey.h - check the chunks of all generations in batches, before a walk asks about each. */
#pragma once
#include "verify/check.h"

struct eb_survey {
	bool is_clean;	     /* it was made, and found every record and chunk whole */
	struct eb_map older; /* history id -> the size_t count of its older generations */
};

void eb_survey_clear(struct eb_survey *survey);
int eb_survey_make(struct eb_checker *checker, struct eb_survey *survey, struct eb_error *err);
size_t eb_survey_older(const struct eb_survey *survey, uint64_t history);
