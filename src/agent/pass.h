/* pass.h - one thread's way through the namespaces that the agent serves. */
#pragma once
#include "agent/agent.h"
#include "agent/figures.h"
#include "agent/job.h"
#include "sync/report.h"

/* For the last calls to etcd before a connection is closed. */
#define EB_CLOSE_TIMEOUT_MS 200

/* About how often a namespace is looked at although no watch has told of a change. */
#define EB_RECHECK_MS 3600000

/* What a pass remembers of one namespace. */
struct eb_served {
	struct eb_log_once log_once;
	int64_t retry_ms; /* 0 unless the last try failed */
	struct eb_backup_timer backup_timer;
	int64_t count_after_ms; /* when its bytes may be counted again */
};

struct eb_pass;

/* One namespace's share. It reports its own wait through pass->wait_ms. */
typedef int eb_agent_task(struct eb_pass *pass, struct eb_store *store, struct eb_error *err);

/* In place of the task, for a namespace that is gone, or is there but closed to us. */
typedef void eb_agent_absence(struct eb_pass *pass, const char *name, bool exists);

struct eb_pass {
	const struct eb_agent_config *config;
	struct eb_site *site; /* at home */
	eb_agent_task *task;
	eb_agent_absence *absent; /* or NULL */
	void *context;		  /* for those two */
	struct eb_map namespaces; /* name -> struct eb_served */
	size_t failures;

	/* Of the namespace in hand. */
	const struct eb_ctx *ctx;
	const struct eb_job_item *item; /* its key is the name */
	struct eb_served *served;
	int64_t wait_ms; /* after which time alone calls for the task again, or 0 */
};

eb_agent_task eb_agent_holds;
eb_agent_task eb_agent_collect;
eb_agent_task eb_agent_backup;

struct eb_pass eb_pass_new(const struct eb_agent_config *config, eb_agent_task *task);
void eb_pass_clear(struct eb_pass *pass);

/* Lends a namespace, if the agent has its key or may take it for plain. Otherwise, if the pass
 * backs up, notes there that it could not. */
int eb_pass_open(const struct eb_ctx *ctx, struct eb_pass *pass, const char *name,
		 struct eb_store **store, struct eb_error *err);

/* Does the task in the namespace that is the item's key, logging what fails. Returns when to do it
 * again, or 0 if the namespace is gone. */
int64_t eb_pass_serve(const struct eb_ctx *ctx, struct eb_pass *pass,
		      const struct eb_job_item *item);

/* Logs what a pass of sync did to a copy. Problems are logged only if `is_news`. */
void eb_log_copy(const char *source, const struct eb_copy_row *row, bool is_news);
