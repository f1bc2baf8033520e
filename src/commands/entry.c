#include "commands/entry.h"
#include "commands/upkeep.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/system.h"
#include "store/tree/path.h"

int eb_cli_store_to_use(struct eb_cli *cli, struct eb_first_use use, enum eb_access access,
			struct eb_store **store, struct eb_error *err)
{
	struct eb_target *target = NULL;
	int r = eb_cli_target(cli, &target, err);

	if (r < 0)
		return r;

	struct eb_store_config plain = target->store;

	target->store.first_use = use;
	target->store.pins_late = true;
	target->store.short_lived = true;
	r = eb_cli_store(cli, access, store, err);
	target->store = plain;
	return r;
}

int eb_cli_store_for(struct eb_cli *cli, const char *path, enum eb_access access,
		     struct eb_store **store, struct eb_error *err)
{
	int r = eb_path_check_given(path, err);

	return r < 0 ? r
		     : eb_cli_store_to_use(cli, (struct eb_first_use){ .path = path }, access,
					   store, err);
}

int eb_cli_store_to_save(struct eb_cli *cli, const char *path, struct eb_save *save,
			 struct eb_store **store, struct eb_error *err)
{
	const char *wanted = eb_cli_value(cli, "if-generation");
	struct eb_generation_ref ref = { 0 };
	int r = 0;

	if (wanted && eb_parse_u64(wanted, &ref.number, NULL) < 0 &&
	    eb_generation_ref_parse(wanted, &ref, err) < 0)
		return eb_error_wrap(err, -EINVAL, "--if-generation");
	r = eb_cli_etcd(cli, &(struct eb_etcd *){ NULL }, err);
	if (r < 0)
		return r;

	bool needs_file = ref.number || ref.tag;

	save->expect = wanted ? EB_EXPECT_NUMBER : EB_EXPECT_ANYTHING;
	r = eb_cli_store_to_use(cli, (struct eb_first_use){ .path = path, .writes = true },
				needs_file ? EB_ACCESS_WRITE : EB_ACCESS_CREATE, store, err);
	if (r == 0)
		r = eb_path_generation(eb_cli_ctx, *store, path, ref, &save->expected, err);
	if (r == -ENOENT && needs_file)
		return eb_error_wrap(err, EB_E_CONFLICT, "'%s' is not at generation %s", path,
				     wanted);
	return r;
}

int eb_cli_generation_ref(const char *generation, const char *at, struct eb_generation_ref *ref,
			  struct eb_error *err)
{
	*ref = (struct eb_generation_ref){ 0 };
	if (generation && at)
		return eb_error_set(err, -EINVAL, "give a generation or --at, not both");
	if (at && eb_parse_time(at, eb_wall_ns(), &ref->at_ns, err) < 0)
		return eb_error_wrap(err, -EINVAL, "--at");
	return generation ? eb_generation_ref_parse(generation, ref, err) : 0;
}

int eb_cli_open_generation(struct eb_cli *cli, const char *path, const char *at,
			   struct eb_reader **reader, struct eb_error *err)
{
	struct eb_store *store = NULL;
	struct eb_generation_ref ref;
	uint64_t number = 0;
	int r = eb_cli_generation_ref(eb_cli_value(cli, "generation"), at, &ref, err);

	if (r == 0)
		r = eb_cli_store_for(cli, path, EB_ACCESS_READ, &store, err);
	if (r < 0)
		return r;
	r = eb_path_generation(eb_cli_ctx, store, path, ref, &number, err);
	if (r == 0)
		r = eb_path_open(EB_CLI_READS_ONCE, store, path, number, reader, err);
	return eb_blame_path(path, r, err);
}

void eb_cli_print_list(const struct eb_cli *cli, const json_t *list, const struct eb_table *table,
		       const char *none)
{
	if (eb_cli_has(cli, "json"))
		eb_json_print(list);
	else if (json_array_size(list) > 0)
		eb_table_print(table);
	else
		eb_remark("%s", none);
}

void eb_cli_report_save(struct eb_cli *cli, struct eb_store *store, const json_t *report,
			const struct eb_entry *entry)
{
	if (eb_cli_has(cli, "json"))
		eb_json_print(report);
	(void)fflush(stdout);
	if (!eb_cli_has(cli, "json") && entry->generation.number && isatty(STDERR_FILENO))
		eb_remark("%s: generation %" PRIu64 ", %s",
			  json_string_value(json_object_get(report, "path")),
			  entry->generation.number, eb_text_size(eb_entry_size(entry)).text);
	eb_cli_upkeep(cli, store);
}

void eb_cli_saved(struct eb_cli *cli, struct eb_store *store, const char *path,
		  const struct eb_entry *entry)
{
	json_auto_t *report = json_object();

	eb_json_entry(report, path, entry);
	eb_cli_report_save(cli, store, report, entry);
}

int eb_cli_find_name(struct eb_store *store, const char *path, struct eb_name *name,
		     struct eb_error *err)
{
	int r = eb_resolve(EB_CLI_READS_ONCE, store->meta, path,
			   EB_RESOLVE_FOLLOW | EB_RESOLVE_REMOVED, name, err);

	return eb_blame_path(path, r, err);
}

int eb_cli_mode(const char *text, struct eb_attributes *attributes, struct eb_error *err)
{
	size_t digits = strspn(text, "01234567");

	if (digits < 3 || digits > 4 || text[digits])
		return eb_error_set(err, -EINVAL, "'%s' is not an octal mode such as 0644", text);
	attributes->set |= EB_SET_MODE;
	attributes->mode = (uint32_t)strtoul(text, NULL, 8);
	return 0;
}
