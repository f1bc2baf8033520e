/* A real `terraform apply`, which needs no provider: first of every resource, then of one change.
 */
#include <inttypes.h>

#include "base/file.h"
#include "bench/gauge.h"
#include "bench/postgres.h"
#include "bench/server.h"
#include "bench/steps.h"
#include "bench/subjects.h"

/* A state has each resource's text twice, as its input and its output. */
#define RESOURCE_TEXT (4 * EB_KIB)

#define CONFIGURATION                                                                              \
	"terraform {\n  %s\n}\n"                                                                   \
	"variable \"change\" {}\n"                                                                 \
	"resource \"terraform_data\" \"part\" {\n"                                                 \
	"  for_each = fileset(\".\", \"part-*\")\n"                                                \
	"  input = file(each.key)\n}\n"                                                            \
	"resource \"terraform_data\" \"changed\" { input = var.change }\n"                         \
	"output \"change\" { value = terraform_data.changed.output }\n"

struct backend {
	struct eb_trial_server server;
	struct eb_postgres postgres;
	const struct eb_link *link;
	char *block;
};

static void backend_clear(struct backend *backend)
{
	eb_trial_server_stop(&backend->server);
	eb_postgres_stop(&backend->postgres);
	free(backend->block);
}

static int start_backend(const struct eb_trial *trial, struct backend *backend,
			 struct eb_error *err)
{
	const struct eb_trial_server *server = &backend->server;
	int r = 0;

	backend->link =
		trial->subject <= EB_SUBJECT_LIBRARY ? &trial->link : &backend->postgres.link;
	if (trial->subject == EB_SUBJECT_HTTP) {
		r = eb_trial_serve(trial, &backend->server, err);
		backend->block = eb_format(
			"backend \"http\" {\n address = \"%s\"\n lock_address = \"%s\"\n "
			"unlock_address = \"%s\"\n username = \"" EB_BENCH_USER
			"\"\n password = \"%s\"\n}",
			server->address, server->address, server->address, server->password);
	} else if (trial->subject == EB_SUBJECT_PG_BACKEND) {
		r = eb_postgres_start(trial->round, &backend->postgres, err);
		backend->block =
			eb_format("backend \"pg\" { conn_str = \"%s\" }", backend->postgres.url);
	} else {
		backend->block = eb_format("backend \"local\" { path = \"%s" EB_TRIAL_FILE "\" }",
					   trial->mount.file ? "writer/" : "");
	}
	return r;
}

static int apply(const struct eb_trial *trial, const struct backend *backend, enum eb_step step,
		 struct eb_error *err)
{
	const char *terraform = eb_terraform_program();
	const char *change = eb_step_names[step];
	EB_AUTO_FREE char *script =
		eb_format("exec %s apply -no-color -auto-approve -input=false -var change=%s",
			  terraform, change);
	EB_AUTO_FREE char *check =
		eb_format("test \"$(%s output -raw change)\" = %s", terraform, change);
	struct eb_gauge gauge = eb_gauge_start_on(trial, backend->link);
	struct eb_cost cost;
	int r = eb_trial_script(trial, script, &cost, err);

	if (r < 0)
		return r;
	eb_gauge_stop(&gauge, &cost);
	eb_trial_record(trial, step, cost);
	return eb_trial_script(trial, check, NULL, err);
}

int eb_script_terraform(struct eb_trial *trial, const struct eb_inputs *inputs,
			struct eb_error *err)
{
	EB_CLEANUP(backend_clear) struct backend backend = { 0 };
	int r = start_backend(trial, &backend, err);
	EB_AUTO_FREE char *path = eb_format("%s/main.tf", trial->folder);
	EB_AUTO_FREE char *text = eb_format(CONFIGURATION, backend.block);
	EB_AUTO_FREE char *init =
		eb_format("head -c %" PRIu64
			  " ../input-0 | split -a 4 -b %zu - part-\n%s init -no-color -input=false",
			  inputs->first.size / 2, RESOURCE_TEXT, eb_terraform_program());

	if (r == 0)
		r = eb_file_replace(path, eb_span_text(text), 0600, err);
	if (r == 0)
		r = eb_trial_script(trial, init, NULL, err);
	if (r == 0)
		r = apply(trial, &backend, EB_STEP_FIRST_APPLY, err);
	return r < 0 ? r : apply(trial, &backend, EB_STEP_APPLY, err);
}
