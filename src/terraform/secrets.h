/* secrets.h - states as Terraform's kubernetes backend keeps them: one gzip stream, cut into the
 * Secrets tfstate-WORKSPACE-SUFFIX, then ...-part-1, ...-part-2 and so on. */
#pragma once
#include "kube/objects.h"
#include "store/read/reader.h"

#define EB_SECRET_PART_BYTES EB_MIB
#define EB_SECRET_DATA_KEY "tfstate"
#define EB_SECRET_WORKSPACE_LABEL "tfstateWorkspace"
#define EB_SECRET_SUFFIX_LABEL "tfstateSecretSuffix"

struct eb_secret_part {
	const char *name;
	uint64_t number;
	const struct eb_kube_object *secret;
};

struct eb_secret_state {
	char *name;		      /* of its first Secret */
	const char *k8s_namespace;    /* empty if the input does not say */
	struct eb_secret_part *parts; /* by number */
	size_t part_count;
};

/* Borrows from the objects. All zeros is empty. */
struct eb_secrets {
	struct eb_secret_state *states;
	size_t count;
};

bool eb_secret_is_state_part(const struct eb_kube_object *object);

/* Passes over other objects. Clear *secrets whatever the result. */
int eb_secrets_find(const struct eb_kube_objects *objects, struct eb_secrets *secrets,
		    struct eb_error *err);
void eb_secrets_clear(struct eb_secrets *secrets);

/* Gives the state's bytes to `sink`, or only checks them if that is NULL. Returns 0 only once the
 * CRC has matched and nothing follows it. EB_E_CORRUPT names the Secret at fault, and
 * -EFBIG is for a stream that expands as no state does. */
int eb_secrets_unpack(const struct eb_secret_state *state, eb_sink *sink, void *context,
		      struct eb_error *err);

/* The caller frees it. */
char *eb_secret_part_name(const char *first, size_t number);

/* Where exported Secrets belong. All zeros is empty. */
struct eb_secret_home {
	char *name;
	char *workspace;
	char *suffix;
	const char *k8s_namespace; /* NULL: left to kubectl */
	struct eb_pairs labels;	   /* the user's own */
};

/* `name` is a whole Secret name, or else just the suffix. `workspace` may be NULL. */
int eb_secret_home_locate(struct eb_secret_home *home, const char *name, const char *workspace,
			  struct eb_error *err);
void eb_secret_home_clear(struct eb_secret_home *home);

/* Appends the file's Secrets to a JSON array. */
int eb_secrets_pack(const struct eb_ctx *ctx, const struct eb_secret_home *home,
		    struct eb_reader *reader, json_t *items, struct eb_error *err);

/* A kubectl command that deletes the state's Secrets beyond the first `count`, and no others.
 * The caller frees it. */
char *eb_secrets_surplus_command(const struct eb_secret_home *home, size_t count);
