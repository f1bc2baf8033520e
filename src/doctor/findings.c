#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "doctor/doctor.h"

void eb_findings_clear(struct eb_findings *findings)
{
	for (size_t i = 0; i < findings->count; i++) {
		free(findings->items[i].message);
		free(findings->items[i].remedy);
	}
	free(findings->items);
	*findings = (struct eb_findings){ 0 };
}

size_t eb_findings_count(const struct eb_findings *findings, enum eb_grade grade)
{
	size_t count = 0;

	for (size_t i = 0; i < findings->count; i++)
		count += findings->items[i].grade == grade;
	return count;
}

void eb_findings_add(struct eb_findings *findings, const char *check, enum eb_grade grade,
		     const char *format, ...)
{
	struct eb_finding finding = { .check = check, .grade = grade };
	char text[2048];
	va_list arguments;

	va_start(arguments, format);
	(void)vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	char *parting = grade > EB_GRADE_OK ? strstr(text, "; ") : NULL;

	if (parting) {
		*parting = '\0';
		finding.remedy = eb_strdup(parting + 2);
	} else if (grade >= EB_GRADE_WARNING) {
		finding.remedy = eb_strdup("see etcd's log, and run again with --log-level debug");
	}
	finding.message = eb_strdup(text);
	EB_PUSH(findings->items, findings->count, finding);
}
