#include "commands/backup_report.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/log.h"

static void describe(json_t *object, const struct eb_backup_id *id, const char *location,
		     uint64_t size)
{
	eb_json_text(object, "name", eb_backup_name(id).text);
	eb_json_text(object, "location", location);
	eb_json_text(object, "namespace", id->namespace_name);
	eb_json_id(object, "store", id->store);
	eb_json_time(object, "time", id->time_ns);
	eb_json_number(object, "size", size);
}

static void describe_contents(json_t *object, int64_t revision, const struct eb_dump_totals *totals)
{
	eb_json_number(object, "revision", (uint64_t)revision);
	if (totals->opened)
		eb_json_number(object, "files", totals->files);
	else
		eb_json_text(object, "files", NULL);
	eb_json_number(object, "chunks", totals->chunks);
}

/* NULL after the last. */
static const char *next_path(const struct eb_buf *paths, const char *path)
{
	size_t at = path ? (size_t)(path - (const char *)paths->data) + strlen(path) + 1 : 0;

	return at < paths->size ? (const char *)paths->data + at : NULL;
}

static void describe_left_out(json_t *object, const struct eb_buf *paths)
{
	json_t *array = eb_json_array(object, "left_out");

	for (const char *path = NULL; (path = next_path(paths, path));)
		eb_json_text(eb_json_append(array), "path", path);
}

void eb_show_saved_backup(const struct eb_backup_result *result, bool json)
{
	if (!json) {
		/* Standard output may be the backup itself. */
		eb_remark("Saved %" PRIu64 " file%s with history to %s (%s).", result->totals.files,
			  result->totals.files == 1 ? "" : "s",
			  strcmp(result->location, "-") ? result->location : "standard output",
			  eb_text_size(result->size).text);
		for (const char *path = NULL; (path = next_path(&result->left_out, path));)
			eb_remark("Left out the S3 settings in '%s', since the backup is not "
				  "encrypted.",
				  path);
		for (size_t i = 0; i < result->pruned.count; i++)
			eb_remark("Removed %s.", eb_backup_name(&result->pruned.items[i].id).text);
		return;
	}

	EB_AUTO(json_decref) json_t *object = json_object();

	describe(object, &result->id, result->location, result->size);
	describe_contents(object, result->revision, &result->totals);
	describe_left_out(object, &result->left_out);
	eb_json_bool(object, "recorded", result->recorded);
	json_t *pruned = eb_json_array(object, "pruned");
	for (size_t i = 0; i < result->pruned.count; i++)
		json_array_append_new(
			pruned, json_string(eb_backup_name(&result->pruned.items[i].id).text));
	eb_json_print(object);
}

void eb_show_backups(const struct eb_backend *backend, const struct eb_backup_list *list, bool json)
{
	EB_CLEANUP(eb_table_clear) struct eb_table table = eb_table_new("NAME\tTIME\t>SIZE");
	EB_AUTO(json_decref) json_t *array = json_array();

	for (size_t i = 0; i < list->count; i++) {
		const struct eb_backup_info *item = &list->items[i];
		struct eb_backup_name name = eb_backup_name(&item->id);
		EB_AUTO_FREE char *location = eb_backend_location(backend, name.text);

		describe(eb_json_append(array), &item->id, location, item->size);
		EB_TABLE_ROW(&table, name.text, eb_text_time(item->id.time_ns).text,
			     eb_text_size(item->size).text);
	}
	if (json)
		eb_json_print(array);
	else if (list->count > 0)
		eb_table_print(&table);
}

void eb_show_loaded_backup(const struct eb_backup_load *load, const char *restored_to, bool json)
{
	EB_AUTO_FREE char *location = eb_backend_location(load->backend, load->name);
	EB_AUTO(json_decref) json_t *object = json_object();
	const struct eb_archive_header *header = &load->header;

	if (!load->totals.opened)
		eb_remark("It is encrypted and no key was given, so only checksums were checked.");
	for (const char *path = NULL; restored_to && (path = next_path(&header->left_out, path));)
		eb_log(EB_LOG_WARNING,
		       "the S3 settings in '%s' were left out of this backup, which is not "
		       "encrypted; put them there again",
		       path);
	if (!json && restored_to)
		eb_remark("Restored namespace %s from the backup of %s made at %s.", restored_to,
			  header->id.namespace_name, eb_text_time(header->id.time_ns).text);
	if (!json && !restored_to)
		eb_print("%s is whole: namespace %s at %s, %s.", location,
			 header->id.namespace_name, eb_text_time(header->id.time_ns).text,
			 eb_text_size(load->size).text);
	if (!json)
		return;
	describe(object, &header->id, location, load->size);
	describe_contents(object, header->position.revision, &load->totals);
	eb_json_text(object, "s3_config", header->s3_config);
	describe_left_out(object, &header->left_out);
	if (restored_to)
		eb_json_text(object, "restored_to", restored_to);
	eb_json_print(object);
}

static const char *const health_names[] = {
	[EB_BACKUP_OK] = "ok",
	[EB_BACKUP_NONE] = "none",
	[EB_BACKUP_FAILING] = "failing",
	[EB_BACKUP_OVERDUE] = "overdue",
};

/* The error that still stands matters more than a later one that does not. */
static const struct eb_backup_series *series_to_blame(const struct eb_backup_status *status)
{
	return status->scheduled.failing && !status->all.failing ? &status->scheduled
								 : &status->all;
}

static void describe_status(json_t *object, const struct eb_backup_status *status,
			    enum eb_backup_health health)
{
	const struct eb_backup_series *blamed = series_to_blame(status);

	eb_json_text(object, "state", health_names[health]);

	json_t *success = eb_json_object(object, "last_success", status->all.success_ns);
	json_t *error = eb_json_object(object, "last_error", blamed->error_ns);
	json_t *schedule = eb_json_object(object, "schedule", status->interval_ms);

	if (success) {
		eb_json_time(success, "time", status->all.success_ns);
		eb_json_text(success, "name", status->name.text);
		eb_json_text(success, "location", status->location);
		eb_json_number(success, "size", status->size);
	}
	if (error) {
		eb_json_time(error, "time", blamed->error_ns);
		eb_json_text(error, "message", blamed->error);
	}
	if (schedule) {
		eb_json_number(schedule, "interval_ms", (uint64_t)status->interval_ms);
		eb_json_text(schedule, "place", status->scheduled_destination);
		eb_json_time(schedule, "last_success", status->scheduled.success_ns);
	}
	eb_json_text(object, "s3_config", status->s3_config[0] ? status->s3_config : NULL);
}

int eb_add_backup_status(const char *namespace_name, const struct eb_backup_status *status,
			 enum eb_backup_health health, json_t *item, struct eb_table *table,
			 struct eb_error *err)
{
	int64_t success_ns = status->all.success_ns;

	describe_status(item, status, health);
	EB_TABLE_ROW(table, namespace_name, health_names[health],
		     success_ns ? eb_text_time(success_ns).text : NULL,
		     success_ns ? eb_text_size(status->size).text : NULL,
		     status->interval_ms ? eb_text_duration(status->interval_ms).text : NULL);
	switch (health) {
	case EB_BACKUP_OK:
		break;
	case EB_BACKUP_NONE:
		return eb_error_set(err, -EIO, "no backup has been made");
	case EB_BACKUP_FAILING:
		return eb_error_set(err, -EIO, "the last backup failed: %s",
				    series_to_blame(status)->error);
	case EB_BACKUP_OVERDUE:
		return eb_error_set(err, -EIO, "a backup is overdue");
	}
	return 0;
}

void eb_show_backup_status(const struct eb_backup_status *status, enum eb_backup_health health,
			   bool json)
{
	EB_CLEANUP(eb_table_clear) struct eb_table table = eb_table_new("\t");
	const struct eb_backup_series *blamed = series_to_blame(status);
	int64_t scheduled_ns = status->scheduled.success_ns;

	if (json) {
		json_auto_t *object = json_object();

		describe_status(object, status, health);
		eb_json_print(object);
		return;
	}
	eb_table_field(&table, "State", "%s", health_names[health]);
	if (status->all.success_ns)
		eb_table_field(&table, "Last success", "%s  %s (%s)",
			       eb_text_time(status->all.success_ns).text, status->location,
			       eb_text_size(status->size).text);
	else
		eb_table_field(&table, "Last success", "none%s",
			       status->restored ? " since the namespace was restored" : "");
	if (blamed->error_ns)
		eb_table_field(&table, "Last error", "%s  %s", eb_text_time(blamed->error_ns).text,
			       blamed->error);
	else
		eb_table_field(&table, "Last error", "none");
	if (status->interval_ms)
		eb_table_field(&table, "Schedule", "every %s to %s; last success %s",
			       eb_text_duration(status->interval_ms).text,
			       status->scheduled_destination,
			       scheduled_ns ? eb_text_time(scheduled_ns).text : "none");
	eb_table_print(&table);
}
