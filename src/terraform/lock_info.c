#include "terraform/lock_info.h"

#include <ctype.h>
#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define JSON_LIMIT (EB_LOCK_INFO_MAX - 1)

/* Most are like "OperationTypeApply", and the rest like "state-rm" or "import". */
static void name_operation(const char *told, struct eb_lock *lock)
{
	const char *start = "OperationType";

	(void)snprintf(lock->operation, sizeof(lock->operation), "%s",
		       told + (eb_starts_with(told, start) ? strlen(start) : 0));
	lock->operation[0] = (char)tolower((unsigned char)lock->operation[0]);
}

int eb_lock_info_parse(struct eb_span json, struct eb_lock *lock, struct eb_error *err)
{
	if (json.size > JSON_LIMIT)
		return eb_error_set(err, -EFBIG, "the lock info is over %zu bytes", JSON_LIMIT);

	json_auto_t *info = json_loadb((const char *)json.data, json.size, 0, NULL);
	const char *id = json_string_value(json_object_get(info, "ID"));
	EB_AUTO_FREE char *shown = eb_escape(id ? id : "");

	if (!id || !id[0] || strlen(id) > EB_LOCK_ID_MAX || strcmp(shown, id) != 0)
		return eb_error_set(err, -EINVAL,
				    "the body must be lock-info JSON, with an ID of 1 to %d "
				    "printable characters",
				    EB_LOCK_ID_MAX);
	memcpy(lock->id, id, strlen(id) + 1);
	free(lock->info);
	lock->info = eb_format("%.*s", (int)json.size, (const char *)json.data);

	const char *operation = json_string_value(json_object_get(info, "Operation"));

	name_operation(operation ? operation : "", lock);

	/* So that `etcdblob locks` names the client's host and not the server's. */
	const char *who = json_string_value(json_object_get(info, "Who"));
	const char *host = who ? strrchr(who, '@') : NULL;

	if (host && host[1])
		(void)snprintf(lock->host, sizeof(lock->host), "%s", host + 1);
	(void)snprintf(lock->process, sizeof(lock->process), "http");
	lock->pid = 0;
	return 0;
}

bool eb_lock_is_for_plan(const struct eb_lock *lock)
{
	return strcmp(lock->operation, "plan") == 0;
}

enum eb_body_kind eb_body_kind_of(struct eb_span body)
{
	if (body.size > EB_LOCK_INFO_MAX)
		return EB_BODY_OTHER;

	json_auto_t *json = json_loadb((const char *)body.data, body.size, 0, NULL);

	if (json_object_get(json, "lineage") || json_object_get(json, "encrypted_data"))
		return EB_BODY_STATE;
	if (json_object_get(json, "ID") &&
	    (json_object_get(json, "Operation") || json_object_get(json, "Who") ||
	     json_object_size(json) == 1))
		return EB_BODY_LOCK_INFO;
	return EB_BODY_OTHER;
}

static void set_text(json_t *object, const char *key, const char *text)
{
	EB_AUTO_FREE char *escaped = eb_escape(text);

	json_object_set_new(object, key, json_string(escaped));
}

static void copy_text(json_t *object, const char *key, const json_t *from, const char *otherwise)
{
	const char *text = json_string_value(json_object_get(from, key));

	set_text(object, key, text && text[0] ? text : otherwise);
}

char *eb_lock_info_format(const struct eb_lock *lock, const char *path)
{
	json_auto_t *own = lock->info ? json_loads(lock->info, 0, NULL) : NULL;
	json_auto_t *info = eb_must(json_object());
	bool on_mount = lock->kind != EB_LOCK_TOTAL;
	EB_AUTO_FREE char *holder =
		eb_format("held %s %s, process %u",
			  lock->kind == EB_LOCK_COMMAND ? "for the command" : "through a mount by",
			  lock->process, lock->pid);

	set_text(info, "ID", lock->id);
	copy_text(info, "Operation", own, on_mount ? "file lock" : "");
	copy_text(info, "Info", own, on_mount ? holder : "");
	copy_text(info, "Who", own, lock->host);
	copy_text(info, "Version", own, "");
	/* Our own time, since a client's that is not RFC 3339 would make the whole unreadable. */
	set_text(info, "Created", eb_text_time(lock->since_ns).text);
	copy_text(info, "Path", own, path);

	EB_AUTO_FREE char *json = eb_must(json_dumps(info, JSON_COMPACT));

	return eb_escape_json(json);
}

char *eb_lock_holder(const struct eb_lock *lock)
{
	json_auto_t *info = lock->info ? json_loads(lock->info, 0, NULL) : NULL;
	const char *who = json_string_value(json_object_get(info, "Who"));

	return who && *who ? eb_strdup(who) : eb_format("%s on %s", lock->process, lock->host);
}
