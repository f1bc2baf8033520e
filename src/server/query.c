#include "server/query.h"

#include <errno.h>
#include <string.h>

#include "base/system.h"
#include "server/address.h"
#include "store/format/lock_record.h"

#define BIT(name) (1U << EB_PARAMETER_##name)

static const struct {
	const char *name;
	enum {
		NEEDS_VALUE,
		MAY_BE_EMPTY,
		FLAG
	} kind;
} parameters[EB_PARAMETER_COUNT] = {
	{ "ID", MAY_BE_EMPTY },
	{ "generation", NEEDS_VALUE },
	{ "at", NEEDS_VALUE },
	{ "history", FLAG },
	{ "diff", FLAG },
	{ "from", MAY_BE_EMPTY },
	{ "to", MAY_BE_EMPTY },
	{ "values", FLAG },
	{ "rollback", NEEDS_VALUE },
	{ "undo", FLAG },
	{ "exact", FLAG },
	{ "message", MAY_BE_EMPTY },
};

/* Each request that there is: what it must have, and what it may have beside that and ID. */
static const struct {
	enum eb_query_use use;
	unsigned required;
	unsigned optional;
} forms[] = {
	{ EB_QUERY_OTHER, 0, 0 },
	{ EB_QUERY_READ, 0, BIT(GENERATION) },
	{ EB_QUERY_READ, BIT(AT), 0 },
	{ EB_QUERY_READ, BIT(HISTORY), 0 },
	{ EB_QUERY_READ, BIT(DIFF), BIT(FROM) | BIT(TO) | BIT(VALUES) },
	{ EB_QUERY_SAVE, 0, BIT(MESSAGE) },
	{ EB_QUERY_SAVE, BIT(ROLLBACK), BIT(EXACT) | BIT(MESSAGE) },
	{ EB_QUERY_SAVE, BIT(UNDO), BIT(EXACT) | BIT(MESSAGE) },
};

struct reading {
	struct eb_query *query;
	unsigned seen;
	unsigned given;
	struct eb_error *err;
	int result;
};

static int take(struct reading *reading, const char *name, const char *raw)
{
	EB_AUTO_FREE char *value = eb_strdup(raw ? raw : "");
	bool wanted = true;
	unsigned i = 0;

	while (i < EB_PARAMETER_COUNT && strcmp(parameters[i].name, name) != 0)
		i++;
	if (i == EB_PARAMETER_COUNT)
		return eb_error_set(reading->err, -EINVAL, "there is no parameter '%.64s'", name);
	if (reading->seen & (1U << i))
		return eb_error_set(reading->err, -EINVAL, "'%s' is given twice", name);
	if (!eb_url_decode(value) || (parameters[i].kind == NEEDS_VALUE && !*value) ||
	    (parameters[i].kind == FLAG && *value && eb_parse_bool(value, &wanted, NULL) < 0) ||
	    (i == EB_PARAMETER_ID && strlen(value) > EB_LOCK_ID_MAX))
		return eb_error_set(reading->err, -EINVAL, "'%s' lacks a value that it can have",
				    name);
	reading->seen |= 1U << i;
	if (parameters[i].kind == FLAG ? wanted : *value != '\0') {
		reading->given |= 1U << i;
		reading->query->of[i] = EB_TAKE(value);
	}
	return 0;
}

static enum MHD_Result visit(void *context, enum MHD_ValueKind kind, const char *name,
			     const char *value)
{
	struct reading *reading = context;

	(void)kind;
	reading->result = *name || value ? take(reading, name, value) : 0;
	return reading->result < 0 ? MHD_NO : MHD_YES;
}

int eb_query_read(struct MHD_Connection *connection, enum eb_query_use use, struct eb_query *query,
		  struct eb_error *err)
{
	struct reading reading = { .query = query, .err = err };

	MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, visit, &reading);
	if (reading.result < 0)
		return reading.result;
	for (size_t i = 0; i < EB_COUNT(forms); i++)
		if (forms[i].use == use &&
		    (reading.given & ~(forms[i].optional | BIT(ID))) == forms[i].required)
			return 0;
	return eb_error_set(
		err, -EINVAL,
		"those parameters do not fit this request; a file takes GET with generation, "
		"at, history or diff (from, to, values), and POST with rollback or undo "
		"(exact, message)");
}

void eb_query_clear(struct eb_query *query)
{
	for (size_t i = 0; i < EB_PARAMETER_COUNT; i++)
		free(EB_TAKE(query->of[i]));
}

const char *eb_query_action(const struct eb_query *query)
{
	const unsigned actions = BIT(HISTORY) | BIT(DIFF) | BIT(ROLLBACK) | BIT(UNDO);

	for (unsigned i = 0; i < EB_PARAMETER_COUNT; i++)
		if (query->of[i] && (actions & (1U << i)))
			return parameters[i].name;
	return NULL;
}

int eb_query_generation(const struct eb_query *query, struct eb_generation_ref *ref,
			struct eb_error *err)
{
	const char *named = query->of[query->of[EB_PARAMETER_ROLLBACK] ? EB_PARAMETER_ROLLBACK
								       : EB_PARAMETER_GENERATION];

	*ref = (struct eb_generation_ref){ 0 };
	if (query->of[EB_PARAMETER_AT])
		return eb_parse_time(query->of[EB_PARAMETER_AT], eb_wall_ns(), &ref->at_ns, err) < 0
			       ? eb_error_wrap(err, -EINVAL, "'at', in which + is written %%2B")
			       : 0;
	return named ? eb_generation_ref_parse(named, ref, err) : 0;
}
