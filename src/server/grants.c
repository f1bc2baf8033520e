#include "server/grants.h"

#include <string.h>

#include "base/text.h"
#include "store/file.h"
#include "store/tree/path.h"

#define READ_ONLY "=ro"

static char *prefix_of(char *text)
{
	char *directory = text;
	const char *namespace_name = strsep(&directory, "/");

	if (strcmp(namespace_name, "*") == 0 && !directory)
		return eb_strdup("");
	if (eb_namespace_check_name(namespace_name, NULL) < 0)
		return NULL;
	if (!directory)
		return eb_format("%s/", namespace_name);
	if (!eb_path_names_directory(directory) || eb_path_check(directory, NULL) < 0)
		return NULL;

	EB_AUTO_FREE char *tidy = eb_path_tidy(directory);

	return eb_format("%s/%s%s", namespace_name, tidy, *tidy ? "/" : "");
}

bool eb_grants_add(struct eb_grants *grants, const char *text)
{
	EB_AUTO_FREE char *copy = eb_strdup(text);
	char *mark = strrchr(copy, '=');
	bool read_only = mark && strcasecmp(mark, READ_ONLY) == 0;

	if (read_only)
		*mark = '\0';

	char *prefix = prefix_of(copy);

	if (prefix)
		EB_PUSH(grants->items, grants->count, (struct eb_grant){ prefix, read_only });
	return prefix != NULL;
}

void eb_grants_append(struct eb_grants *to, const struct eb_grants *from)
{
	for (size_t i = 0; i < from->count; i++)
		EB_PUSH(to->items, to->count,
			(struct eb_grant){ eb_strdup(from->items[i].prefix),
					   from->items[i].read_only });
}

void eb_grants_clear(struct eb_grants *grants)
{
	for (size_t i = 0; i < grants->count; i++)
		free(grants->items[i].prefix);
	free(grants->items);
	*grants = (struct eb_grants){ 0 };
}

enum eb_right eb_grants_right(const struct eb_grants *grants, const char *namespace_name,
			      const char *path, bool is_directory)
{
	EB_AUTO_FREE char *whole =
		eb_format("%s/%s%s", namespace_name, path, is_directory && *path ? "/" : "");
	const struct eb_grant *best = NULL;
	bool on_the_way = false;

	for (size_t i = 0; i < grants->count; i++) {
		const struct eb_grant *grant = &grants->items[i];

		on_the_way |= is_directory && eb_starts_with(grant->prefix, whole);
		if (eb_starts_with(whole, grant->prefix) &&
		    (!best || strlen(grant->prefix) + grant->read_only > strlen(best->prefix)))
			best = grant;
	}
	if (!best)
		return on_the_way ? EB_RIGHT_PASS : EB_RIGHT_NONE;
	return best->read_only ? EB_RIGHT_READ : EB_RIGHT_WRITE;
}

bool eb_grants_divide(const struct eb_grants *grants, const char *namespace_name)
{
	EB_AUTO_FREE char *top = eb_format("%s/", namespace_name);

	for (size_t i = 0; i < grants->count; i++)
		if (eb_starts_with(grants->items[i].prefix, top) &&
		    grants->items[i].prefix[strlen(top)])
			return true;
	return false;
}

char *eb_grant_namespace(const struct eb_grant *grant)
{
	return *grant->prefix ? eb_must(strndup(grant->prefix, strcspn(grant->prefix, "/"))) : NULL;
}
