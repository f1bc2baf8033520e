#include "backup/load.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "backup/order.h"
#include "backup/restore.h"

void eb_backup_load_clear(struct eb_backup_load *load)
{
	eb_archive_header_clear(&load->header);
}

static ssize_t read_some(void *out, size_t size, void *context, struct eb_error *err)
{
	struct eb_backup_load *load = context;

	if (eb_ctx_cancelled(load->ctx))
		return eb_ctx_check(load->ctx, err);

	ssize_t got = load->backend->kind->read(load->backend, out, size, err);

	load->size += got > 0 ? (size_t)got : 0;
	if (load->progress)
		load->progress(load->size, load->context);
	return got;
}

int eb_backup_load_begin(struct eb_backup_load *load, struct eb_archive *archive,
			 struct eb_error *err)
{
	*archive = (struct eb_archive){ .source = read_some, .context = load };
	eb_archive_header_clear(&load->header);
	load->size = 0;
	return eb_archive_read_header(archive, &load->header, err);
}

int eb_backup_load_blame(const struct eb_backup_load *load, int code, struct eb_error *err)
{
	EB_AUTO_FREE char *location = eb_backend_location(load->backend, load->name);

	if (code == EB_E_CORRUPT)
		return eb_error_wrap(err, code, "backup %s is damaged; use another copy", location);
	if (code == EB_E_TOO_NEW || code == -ENOKEY || code == -EKEYREJECTED)
		return eb_error_wrap(err, code, "backup %s", location);
	return code;
}

/* The restored namespace takes over from the one that was backed up, and from its predecessors. */
static struct eb_lineage lineage_after(const struct eb_archive_header *header)
{
	struct eb_lineage lineage = header->lineage;

	lineage.settled = false;
	eb_lineage_add(&lineage, (struct eb_predecessor){ header->id.store, header->position });
	return lineage;
}

/* Reads what the backend has opened. With no `etcd`, only checks it. */
static int run_pass(struct eb_backup_load *load, struct eb_etcd *etcd,
		    const struct eb_store_config *config, struct eb_error *err)
{
	EB_CLEANUP(eb_archive_clear) struct eb_archive archive = { 0 };
	EB_AUTO(eb_restore_free) struct eb_restore *restore = NULL;
	struct eb_archive_header *header = &load->header;
	int r = eb_backup_load_begin(load, &archive, err);

	if (r == 0)
		r = eb_restore_begin(load->ctx, etcd, config, header->id.namespace_name,
				     eb_buf_span(&header->settings), &restore, err);
	if (r < 0)
		return eb_backup_load_blame(load, r, err);

	struct eb_dump_sink sink = eb_restore_sink(restore);

	r = eb_archive_read_body(&archive, &sink, err);
	if (r == 0 && etcd) {
		struct eb_lineage lineage = lineage_after(header);

		/* If this fails, the namespace's first backup tries again. */
		if (!load->backend->one_file)
			eb_lineage_settle(load->backend,
					  config->namespace_name ? config->namespace_name
								 : header->id.namespace_name,
					  &lineage, NULL);
		r = eb_restore_put_lineage(restore, &lineage, err);
	}
	if (r == 0)
		r = eb_restore_finish(restore, &load->totals, err);
	r = eb_backup_load_blame(load, r, err);
	if (r < 0 && etcd && r != EB_E_CONFLICT)
		return eb_error_wrap(err, r, "namespace %s %s incomplete until a restore succeeds",
				     config->namespace_name,
				     r == EB_E_OUTCOME_UNKNOWN ? "may be" : "stays");
	return r;
}

int eb_backup_verify(struct eb_backup_load *load, const char *key_file, struct eb_error *err)
{
	int r = load->backend->kind->open(load->backend, load->name, err);

	return r < 0 ? r
		     : run_pass(load, NULL, &(struct eb_store_config){ .key_file = key_file }, err);
}

int eb_backup_restore(struct eb_backup_load *load, struct eb_etcd *etcd,
		      const struct eb_store_config *config, struct eb_error *err)
{
	struct eb_backend *backend = load->backend;
	int r = eb_restore_check_target(load->ctx, etcd, config, err);

	if (r == 0)
		r = backend->kind->open(backend, load->name, err);
	if (r == 0 && !backend->one_pass) {
		r = run_pass(load, NULL, config, err);
		if (r == 0)
			r = eb_restore_check_space(load->ctx, etcd, config, load->size, err);
		if (r == 0)
			r = backend->kind->open(backend, load->name, err);
	}
	return r < 0 ? r : run_pass(load, etcd, config, err);
}
