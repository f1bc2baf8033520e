/* Drafts go to the rescue folder and come back exactly, with etcd up or down. */
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "rescue/folder.h"
#include "store/format/record_other.h"
#include "store/names.h"
#include "store/namespace/admin.h"
#include "store/namespace/keyfile.h"
#include "store/rekey.h"
#include "tests/integration/rig.h"
#include "tests/support/fault.h"

#define DRAFT EB_AUTO(eb_draft_free) struct eb_draft *

static void use_empty_folder(void)
{
	setenv("XDG_STATE_HOME", test_folder(), 1);
	eb_log_setup(EB_LOG_ERROR, EB_LOG_TO_STDERR);
}

static struct eb_draft *new_draft(struct rig *rig, const char *path, const struct eb_buf *content)
{
	struct eb_name name = rig_name(rig, path);
	struct eb_draft *draft = eb_draft_new(rig->store->io, &name, NULL);

	ASSERT_OK(eb_draft_write(test_ctx, draft, content->data, content->size, 0, &rig->err),
		  &rig->err);
	return draft;
}

/* Overwrites a little in the middle, and appends past a hole; `content` follows suit. */
static struct eb_draft *edit(struct rig *rig, const char *path, struct eb_buf *content)
{
	EB_AUTO(eb_reader_close) struct eb_reader *base = NULL;
	struct eb_name name = rig_name(rig, path);
	size_t middle = content->size / 2;

	ASSERT_OK(eb_reader_open(test_ctx, rig->store->io, &name, 0, &base, &rig->err), &rig->err);

	struct eb_draft *draft = eb_draft_new(rig->store->io, &name, base);

	memset(content->data + middle, '!', 6);
	eb_buf_append(content, "\0\0\0\0end", 7);
	ASSERT_OK(eb_draft_write(test_ctx, draft, "!!!!!!", 6, middle, &rig->err), &rig->err);
	ASSERT_OK(eb_draft_write(test_ctx, draft, "end", 3, content->size - 3, &rig->err),
		  &rig->err);
	return draft;
}

static void cut_off(struct rig *rig)
{
	eb_fault_arm(rig->etcd, (struct eb_fault_plan){ .at = 1,
							.fault = EB_FAULT_REFUSE,
							.then = EB_FAULT_REFUSE,
							.give_up = true });
}

static struct eb_rescue_id rescue(struct rig *rig, struct eb_draft *draft, const char *path)
{
	struct eb_rescue_request request = { .path = path, .reason = "a test", .mode = 0640 };
	struct eb_rescue_id id;

	ASSERT_OK(eb_rescue_draft(test_ctx, rig->store, draft, &request, &id, &rig->err),
		  &rig->err);
	return id;
}

static void assert_gives(struct eb_rescue_id id, struct eb_rescue_access access,
			 const struct eb_buf *content)
{
	struct eb_error err = { 0 };
	BYTES got = { 0 };

	ASSERT_OK(eb_rescue_get(test_ctx, id.text, &access, rig_append, &got, &err), &err);
	ASSERT_SAME_BYTES(eb_buf_span(&got), eb_buf_span(content));
}

static int try_get(struct eb_rescue_id id, struct eb_rescue_access access)
{
	BYTES got = { 0 };

	return eb_rescue_get(test_ctx, id.text, &access, rig_append, &got, NULL);
}

static size_t count_drafts(void)
{
	EB_CLEANUP(eb_rescued_list_clear) struct eb_rescued_list list = { 0 };

	ck_assert_int_eq(eb_rescue_list(&list, NULL), 0);
	return list.count;
}

static char *read_file(struct eb_rescue_id id, struct eb_buf *bytes)
{
	char *path = NULL;

	ck_assert_int_eq(eb_rescue_path(id.text, &path, NULL), 0);
	ck_assert_int_eq(eb_file_read(path, 64 * EB_MIB, bytes, NULL), 0);
	return path;
}

START_TEST(a_new_file_is_rescued_with_etcd_down_and_published_later)
{
	static const size_t sizes[] = { 0, 1, EB_RESCUE_BLOCK_MAX, 5 * EB_MIB + 1 };

	use_empty_folder();
	for (size_t i = 0; i < EB_COUNT(sizes); i++) {
		RIG rig = rig_open(etcd_fixture, NULL, NULL);
		EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
		BYTES content = rig_text(1, sizes[i]);

		cut_off(&rig);
		DRAFT draft = new_draft(&rig, "f", &content);
		struct eb_rescue_id id = rescue(&rig, draft, "new/folder/f");

		assert_gives(id, (struct eb_rescue_access){ 0 }, &content);
		eb_fault_disarm(rig.etcd);
		ASSERT_OK(eb_rescue_publish(test_ctx, rig.store, id.text, NULL, false, &entry,
					    &rig.err),
			  &rig.err);
		rig_assert_holds(&rig, "new/folder/f", &content);
		ck_assert_uint_eq(entry.mode, S_IFREG | 0640);
		ck_assert_uint_eq(count_drafts(), 0);
	}
}
END_TEST

START_TEST(an_edit_is_rescued_whole_while_its_base_can_be_read)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	BYTES content = rig_noise(1, 3 * EB_MIB);

	use_empty_folder();
	rig_put(&rig, "f", &content);

	DRAFT draft = edit(&rig, "f", &content);

	rig_put_noise(&rig, "f", 2, 100);

	struct eb_rescue_id id = rescue(&rig, draft, "f");

	assert_gives(id, (struct eb_rescue_access){ 0 }, &content);
	ck_assert_int_eq(
		eb_rescue_publish(test_ctx, rig.store, id.text, NULL, false, NULL, &rig.err),
		EB_E_CONFLICT);
	ASSERT_CONTAINS(rig.err.cause, "generation 2");
	ASSERT_OK(eb_rescue_publish(test_ctx, rig.store, id.text, NULL, true, NULL, &rig.err),
		  &rig.err);
	rig_assert_holds(&rig, "f", &content);
}
END_TEST

START_TEST(with_etcd_down_an_edit_keeps_its_changes_and_names_its_base)
{
	EB_AUTO_FREE char *key_file = eb_format("%s/key", test_folder());

	ck_assert_int_eq(eb_keyfile_create(key_file, NULL, NULL), 0);
	use_empty_folder();
	for (int sealed = 0; sealed < 2; sealed++) {
		struct eb_rescue_access access = { .key_file = sealed ? key_file : NULL };
		RIG rig = rig_open(etcd_fixture, NULL,
				   &(struct eb_store_config){ .key_file = access.key_file });
		RIG editor = rig_join(etcd_fixture, &rig);
		BYTES content = rig_noise(1, 8 * EB_MIB);
		BYTES changes = { 0 };

		rig_put(&rig, "f", &content);
		struct eb_draft *draft = edit(&editor, "f", &content);

		cut_off(&editor);
		struct eb_rescue_id id = rescue(&editor, draft, "f");

		eb_fault_disarm(editor.etcd);
		eb_draft_free(draft);
		rig_close(&editor);
		ck_assert_int_eq(try_get(id, access), EB_E_CONFLICT);

		/* The base is found by its content, wherever it is now. */
		struct eb_name from = rig_name(&rig, "f");
		struct eb_name to = rig_name(&rig, "moved");

		ASSERT_OK(eb_rename(test_ctx, rig.store->meta, &from, &to, 0, NULL, NULL, NULL,
				    &rig.err),
			  &rig.err);
		assert_gives(id, (struct eb_rescue_access){ .store = rig.store }, &content);

		rig_purge(&rig, "");
		RIG late = rig_join(etcd_fixture, &rig);

		rig_close(&rig);
		rig_collect(&late);
		ck_assert_int_lt(eb_rescue_publish(test_ctx, late.store, id.text, NULL, false, NULL,
						   &late.err),
				 0);
		ASSERT_CONTAINS(late.err.cause, "--changes-only");
		access.changes_only = true;
		ck_assert_int_eq(
			eb_rescue_get(test_ctx, id.text, &access, rig_append, &changes, NULL), 0);
		ck_assert_uint_eq(changes.size, content.size);
		ck_assert_mem_eq(changes.data + 4 * EB_MIB, "!!!!!!", 6);
		ck_assert_mem_eq(changes.data, "\0\0\0\0", 4);
	}
}
END_TEST

START_TEST(a_sealed_draft_opens_with_the_key_file_alone)
{
	EB_AUTO_FREE char *key_file = eb_format("%s/key", test_folder());
	EB_AUTO_FREE char *other_key = eb_format("%s/key", test_folder());

	ck_assert_int_eq(eb_keyfile_create(key_file, NULL, NULL), 0);
	ck_assert_int_eq(eb_keyfile_create(other_key, NULL, NULL), 0);
	use_empty_folder();

	RIG rig = rig_open(etcd_fixture, NULL, &(struct eb_store_config){ .key_file = key_file });
	RIG plain = rig_open(etcd_fixture, NULL, NULL);
	BYTES content = rig_noise(1, 1000); /* compression would leave these as they are */
	BYTES file = { 0 };
	DRAFT draft = new_draft(&rig, "f", &content);
	struct eb_rescue_id id = rescue(&rig, draft, "f");

	free(read_file(id, &file));
	ck_assert_ptr_null(memmem(file.data, file.size, content.data + 500, 16));
	ck_assert_int_eq(try_get(id, (struct eb_rescue_access){ 0 }), -ENOKEY);
	ck_assert_int_eq(try_get(id, (struct eb_rescue_access){ .key_file = other_key }),
			 -EKEYREJECTED);
	assert_gives(id, (struct eb_rescue_access){ .key_file = key_file }, &content);
	ck_assert_int_eq(eb_rescue_publish(test_ctx, plain.store, id.text, NULL, true, NULL, NULL),
			 -ENOKEY);

	ASSERT_OK(eb_rekey(test_ctx, rig.etcd, &rig.store->ns->config,
			   &(struct eb_rekey_options){ .new_key_file = other_key },
			   &(struct eb_rekey_report){ 0 }, &rig.err),
		  &rig.err);
	assert_gives(id, (struct eb_rescue_access){ .key_file = other_key, .store = rig.store },
		     &content);
}
END_TEST

/* The settings are not sealed, and a draft's header repeats what they last said. */
START_TEST(a_sealed_draft_is_published_though_the_settings_had_lost_their_key)
{
	EB_AUTO_FREE char *key_file = eb_format("%s/key", test_folder());

	ck_assert_int_eq(eb_keyfile_create(key_file, NULL, NULL), 0);
	use_empty_folder();

	RIG rig = rig_open(etcd_fixture, NULL, &(struct eb_store_config){ .key_file = key_file });
	struct eb_key key = eb_key(&rig.store->ns->keys, EB_AREA_SETTINGS);
	BYTES content = rig_noise(1, 1000);
	BYTES genuine = { 0 };
	BYTES altered = { 0 };
	DRAFT draft = new_draft(&rig, "f", &content);

	rig_raw_get(&rig, key.text, &genuine);

	EB_CLEANUP(eb_settings_clear) struct eb_settings settings = { 0 };

	eb_namespace_copy_settings(rig.store->ns, &settings);
	eb_buf_clear(&settings.wrapped_key);
	eb_settings_encode(&settings, &altered);
	rig_raw_put(&rig, key.text, eb_buf_span(&altered));
	ck_assert_int_eq(eb_revision_now(test_ctx, rig.store->ns, &(int64_t){ 0 }, NULL),
			 EB_E_CORRUPT);

	struct eb_rescue_id id = rescue(&rig, draft, "f");

	rig_raw_put(&rig, key.text, eb_buf_span(&genuine));
	ASSERT_OK(eb_rescue_publish(test_ctx, rig.store, id.text, NULL, false, NULL, &rig.err),
		  &rig.err);
	rig_assert_holds(&rig, "f", &content);
}
END_TEST

START_TEST(no_changed_or_missing_byte_goes_unnoticed)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	BYTES content = rig_noise(1, 40);
	BYTES file = { 0 };

	use_empty_folder();
	DRAFT draft = new_draft(&rig, "f", &content);
	struct eb_rescue_id id = rescue(&rig, draft, "f");
	EB_AUTO_FREE char *path = read_file(id, &file);
	EB_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);

	for (size_t at = 0; at < file.size; at++) {
		BYTES got = { 0 };

		file.data[at] ^= 0x40;
		ck_assert_int_eq(eb_pwrite_all(fd, file.data, file.size, 0), 0);
		file.data[at] ^= 0x40;

		int r = eb_rescue_get(test_ctx, id.text, &(struct eb_rescue_access){ 0 },
				      rig_append, &got, NULL);

		/* A zstd frame has bits that do not bear on what it holds. */
		ck_assert(r == EB_E_CORRUPT || r == EB_E_TOO_NEW ||
			  (r == 0 && eb_span_equal(eb_buf_span(&got), eb_buf_span(&content))));
		ck_assert_int_eq(ftruncate(fd, (off_t)at), 0);
		ck_assert_int_eq(try_get(id, (struct eb_rescue_access){ 0 }), EB_E_CORRUPT);
		ck_assert_uint_eq(count_drafts(), 1);
	}
}
END_TEST

START_TEST(a_full_folder_refuses_and_drops_nothing)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	BYTES content = rig_noise(1, 100 * EB_KIB);
	DRAFT draft = new_draft(&rig, "f", &content);

	use_empty_folder();
	setenv("ETCDBLOB_RESCUE_LIMIT", "150KiB", 1);
	struct eb_rescue_id first = rescue(&rig, draft, "f");
	struct eb_rescue_id second = rescue(&rig, draft, "f");
	struct eb_rescue_request request = { .path = "f", .reason = "a test" };

	ck_assert_int_eq(eb_rescue_draft(test_ctx, rig.store, draft, &request, NULL, &rig.err),
			 -ENOSPC);
	ASSERT_CONTAINS(rig.err.cause, "etcdblob recover");

	request.replaces = &second;
	ASSERT_OK(eb_rescue_draft(test_ctx, rig.store, draft, &request, &second, &rig.err),
		  &rig.err);
	ck_assert_uint_eq(count_drafts(), 2);
	assert_gives(first, (struct eb_rescue_access){ 0 }, &content);
	assert_gives(second, (struct eb_rescue_access){ 0 }, &content);
	ck_assert_int_eq(eb_rescue_drop("../rescue", NULL), -ENOENT);
}
END_TEST

START_TEST(publishing_replaces_no_later_save_and_stays_in_its_namespace)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	RIG other = rig_open(etcd_fixture, NULL, NULL);
	BYTES content = rig_noise(1, 100);
	DRAFT draft = new_draft(&rig, "f", &content);

	use_empty_folder();
	rig_put_noise(&rig, "earlier", 2, 100);
	struct eb_rescue_id earlier = rescue(&rig, draft, "earlier");
	struct eb_rescue_id later = rescue(&rig, draft, "later");

	rig_put_noise(&rig, "later", 3, 100);
	ck_assert_int_eq(
		eb_rescue_publish(test_ctx, other.store, earlier.text, NULL, false, NULL, NULL),
		EB_E_CONFLICT);
	ck_assert_int_eq(
		eb_rescue_publish(test_ctx, rig.store, later.text, NULL, false, NULL, NULL),
		EB_E_CONFLICT);
	ck_assert_int_eq(
		eb_rescue_publish(test_ctx, rig.store, later.text, "earlier", false, NULL, NULL),
		EB_E_CONFLICT);
	ASSERT_OK(eb_rescue_publish(test_ctx, rig.store, earlier.text, NULL, false, NULL, &rig.err),
		  &rig.err);
	ASSERT_OK(
		eb_rescue_publish(test_ctx, rig.store, later.text, "beside", false, NULL, &rig.err),
		&rig.err);
	rig_assert_holds(&rig, "earlier", &content);
	rig_assert_holds(&rig, "beside", &content);
}
END_TEST

RIG_SUITE("rescue", a_new_file_is_rescued_with_etcd_down_and_published_later,
	  an_edit_is_rescued_whole_while_its_base_can_be_read,
	  with_etcd_down_an_edit_keeps_its_changes_and_names_its_base,
	  a_sealed_draft_opens_with_the_key_file_alone,
	  a_sealed_draft_is_published_though_the_settings_had_lost_their_key,
	  no_changed_or_missing_byte_goes_unnoticed, a_full_folder_refuses_and_drops_nothing,
	  publishing_replaces_no_later_save_and_stays_in_its_namespace)
