#include "rescue/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/system.h"
#include "store/format/protobuf.h"

#define FOLDER "rescue"
#define SUFFIX ".draft"
#define LIMIT_VARIABLE "ETCDBLOB_RESCUE_LIMIT"

EB_DEFINE_AUTO(DIR, closedir)

static bool is_id(const char *text, size_t length)
{
	return length > 0 && length < sizeof(((struct eb_rescue_id *)NULL)->text) &&
	       strspn(text, "0123456789abcdef-") >= length;
}

struct eb_rescue_id eb_rescue_new_id(void)
{
	time_t now = (time_t)(eb_wall_ns() / EB_NS_PER_SECOND);
	struct eb_rescue_id id = { "" };
	struct tm parts;
	size_t length = strftime(id.text, sizeof(id.text), "%Y%m%d-%H%M%S", gmtime_r(&now, &parts));

	(void)snprintf(id.text + length, sizeof(id.text) - length, "-%08" PRIx32,
		       (uint32_t)eb_random_u64());
	return id;
}

static int no_such_draft(const char *id, struct eb_error *err)
{
	return eb_error_set(err, -ENOENT,
			    "no rescued draft has the id %s; see 'etcdblob recover ls'", id);
}

int eb_rescue_path(const char *id, char **path, struct eb_error *err)
{
	EB_AUTO_FREE char *folder = NULL;

	if (!is_id(id, strlen(id))) {
		no_such_draft(id, err);
		return -ENOENT;
	}

	int r = eb_state_folder(FOLDER, &folder, err);

	if (r >= 0)
		*path = eb_format("%s/%s" SUFFIX, folder, id);
	return r;
}

struct draft {
	struct eb_rescue_id id;
	uint64_t bytes;
};

static int find_drafts(struct draft **drafts, size_t *count, struct eb_error *err)
{
	EB_AUTO_FREE char *folder = NULL;
	int r = eb_state_folder(FOLDER, &folder, err);

	if (r < 0)
		return r;

	EB_AUTO(closedir) DIR *stream = opendir(folder);

	if (!stream)
		return eb_error_errno(err, "open %s", folder);
	for (const struct dirent *item; (item = readdir(stream));) {
		size_t length = strcspn(item->d_name, ".");
		struct eb_rescue_id id = { "" };
		struct stat status;

		if (!is_id(item->d_name, length) || strcmp(item->d_name + length, SUFFIX) != 0 ||
		    fstatat(dirfd(stream), item->d_name, &status, 0) < 0)
			continue;
		memcpy(id.text, item->d_name, length);
		EB_PUSH(*drafts, *count, (struct draft){ id, (uint64_t)status.st_size });
	}
	return 0;
}

/* A mistyped limit must not cost a draft. */
static uint64_t limit_bytes(void)
{
	const char *text = getenv(LIMIT_VARIABLE);
	struct eb_error why = { 0 };
	uint64_t limit = 0;

	if (!text || !*text)
		return EB_RESCUE_BYTES_DEFAULT;
	if (eb_parse_size(text, &limit, &why) == 0)
		return limit;
	eb_log(EB_LOG_WARNING, "ignoring " LIMIT_VARIABLE ": %s", eb_error_message(&why).text);
	return EB_RESCUE_BYTES_DEFAULT;
}

int eb_rescue_space_left(const char *replaces, uint64_t *bytes_left, struct eb_error *err)
{
	EB_AUTO_FREE struct draft *drafts = NULL;
	size_t count = 0;
	uint64_t files = 0;
	uint64_t bytes = 0;
	uint64_t limit = limit_bytes();
	int r = find_drafts(&drafts, &count, err);

	if (r < 0)
		return r;
	for (size_t i = 0; i < count; i++) {
		if (replaces && strcmp(drafts[i].id.text, replaces) == 0)
			continue;
		files++;
		bytes += drafts[i].bytes;
	}
	if (bytes >= limit || files >= EB_RESCUE_FILES_MAX)
		return eb_error_set(err, -ENOSPC,
				    "the rescue folder is full, with %s in %" PRIu64
				    " drafts; publish or drop some with 'etcdblob recover', or "
				    "raise " LIMIT_VARIABLE,
				    eb_text_size(bytes).text, files);
	*bytes_left = limit - bytes;
	return 0;
}

static char *text_of(ProtobufCBinaryData bytes)
{
	return eb_format("%.*s", (int)bytes.len, bytes.len ? (const char *)bytes.data : "");
}

int eb_rescue_input_open(const char *id, struct eb_rescue_input *input, struct eb_error *err)
{
	EB_AUTO_FREE char *path = NULL;
	int r = eb_rescue_path(id, &path, err);

	if (r < 0)
		return r;
	input->file.fd = open(path, O_RDONLY | O_CLOEXEC);
	if (input->file.fd < 0)
		return errno == ENOENT ? no_such_draft(id, err)
				       : eb_error_errno(err, "open %s", path);
	r = eb_rescue_read_header(&input->file, &input->header, err);
	if (r < 0) {
		close(input->file.fd);
		return eb_error_wrap(err, r, "%s", path);
	}

	const Etcdblob__RescueHeader *header = input->header;

	input->about = (struct eb_rescued){
		.prefix = text_of(header->prefix),
		.namespace_name = text_of(header->namespace_name),
		.path = text_of(header->path),
		.reason = text_of(header->reason),
		.time_ns = header->time,
		.size = header->size,
		.base_generation = header->base_number,
		.whole = header->kept == 0,
		.encrypted = header->wrapped_key.len > 0,
	};
	(void)snprintf(input->about.id.text, sizeof(input->about.id.text), "%s", id);
	return 0;
}

void eb_rescue_input_clear(struct eb_rescue_input *input)
{
	if (input->header)
		close(input->file.fd);
	eb_message_free(input->header);
	eb_rescued_clear(&input->about);
	*input = (struct eb_rescue_input){ 0 };
}

int eb_rescue_describe(const char *id, struct eb_rescued *rescued, struct eb_error *err)
{
	EB_CLEANUP(eb_rescue_input_clear) struct eb_rescue_input input = { 0 };
	int r = eb_rescue_input_open(id, &input, err);

	*rescued = input.about;
	input.about = (struct eb_rescued){ 0 };
	return r;
}

static int newest_first(const void *left, const void *right)
{
	const struct eb_rescued *a = left;
	const struct eb_rescued *b = right;

	if (a->time_ns != b->time_ns)
		return a->time_ns < b->time_ns ? 1 : -1;
	return strcmp(b->id.text, a->id.text);
}

int eb_rescue_list(struct eb_rescued_list *list, struct eb_error *err)
{
	EB_AUTO_FREE struct draft *drafts = NULL;
	size_t count = 0;
	int r = find_drafts(&drafts, &count, err);

	*list = (struct eb_rescued_list){ 0 };
	for (size_t i = 0; i < count; i++) {
		struct eb_rescued rescued;
		int status = eb_rescue_describe(drafts[i].id.text, &rescued, NULL);

		rescued.id = drafts[i].id;
		rescued.status = status;
		if (status != -ENOENT)
			EB_PUSH(list->items, list->count, rescued);
	}
	if (list->count > 0)
		qsort(list->items, list->count, sizeof(*list->items), newest_first);
	return r;
}

int eb_rescue_drop(const char *id, struct eb_error *err)
{
	EB_AUTO_FREE char *path = NULL;
	int r = eb_rescue_path(id, &path, err);

	if (r < 0 || unlink(path) == 0)
		return r;
	return errno == ENOENT ? no_such_draft(id, err) : eb_error_errno(err, "remove %s", path);
}

void eb_rescued_clear(struct eb_rescued *rescued)
{
	free(rescued->prefix);
	free(rescued->namespace_name);
	free(rescued->path);
	free(rescued->reason);
	*rescued = (struct eb_rescued){ 0 };
}

void eb_rescued_list_clear(struct eb_rescued_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		eb_rescued_clear(&list->items[i]);
	free(list->items);
	*list = (struct eb_rescued_list){ 0 };
}
