#include "server/users.h"

#include <crypt.h>
#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "base/system.h"
#include "etcd/credentials.h"

/* A file's times are coarse, so one that is this fresh can change again and keep them. */
#define SETTLING_NS (50 * EB_NS_PER_MS)

struct digest {
	uint8_t bytes[SHA256_DIGEST_LENGTH];
};

struct eb_users {
	char *path; /* NULL: there is no file to follow */
	uint8_t key[SHA256_DIGEST_LENGTH];
	pthread_mutex_t hashing; /* a hash takes many MiB, and a guesser should get only one CPU */

	pthread_mutex_t mutex; /* guards all below */
	struct eb_accounts accounts;
	struct digest *passwords; /* for each account, once it is known */
	struct stat seen;	  /* the file when it was last read */
	bool unsettled;
	unsigned reloads;
	struct digest content; /* of that file, or of why it could not be read */
};

/* So that all passwords compare at one length. */
static struct digest digest_of(const struct eb_users *users, struct eb_span bytes)
{
	struct digest digest;

	eb_must(HMAC(EVP_sha256(), users->key, sizeof(users->key), bytes.data, bytes.size,
		     digest.bytes, NULL));
	return digest;
}

static int read_file(const char *path, const struct stat *status, struct eb_buf *text,
		     struct eb_error *err)
{
	if (S_ISREG(status->st_mode) && (status->st_mode & (S_IWGRP | S_IWOTH)))
		return eb_error_set(
			err, -EINVAL,
			"others can write %s, and so let themselves in; run chmod 600 on it", path);
	return eb_file_read(path, EB_AUTH_FILE_MAX, text, err);
}

static int use_text(struct eb_users *users, const char *path, struct eb_span text,
		    struct eb_error *err)
{
	eb_accounts_clear(&users->accounts);
	free(users->passwords);

	int r = eb_accounts_parse(text, &users->accounts, err);

	users->passwords = eb_alloc(users->accounts.count + 1, sizeof(*users->passwords));
	for (size_t i = 0; i < users->accounts.count; i++)
		if (!users->accounts.items[i].hashed)
			users->passwords[i] =
				digest_of(users, eb_span_text(users->accounts.items[i].secret));
	return r < 0 ? eb_error_wrap(err, r, "%s", path) : 0;
}

int eb_users_load(const char *path, struct eb_users **out, struct eb_error *err)
{
	EB_AUTO(eb_users_free) struct eb_users *users = EB_NEW(struct eb_users);
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };

	pthread_mutex_init(&users->mutex, NULL);
	pthread_mutex_init(&users->hashing, NULL);
	eb_random_bytes(users->key, sizeof(users->key));
	users->unsettled = true;
	/* A pipe, as from <(...), can be read only once. */
	if (stat(path, &users->seen) == 0 && eb_file_can_reread(path))
		users->path = eb_strdup(path);

	int r = read_file(path, &users->seen, &text, err);

	if (r == 0)
		r = use_text(users, path, eb_buf_span(&text), err);
	if (r < 0 && users->accounts.count == 0)
		return r;
	if (r < 0)
		eb_log(EB_LOG_ERROR, "%s; only the good lines apply", eb_error_message(err).text);
	if (users->accounts.count == 0)
		return eb_error_set(err, -EINVAL, "%s has no users; add one with 'etcdblob passwd'",
				    path);
	if (users->path && (users->seen.st_mode & S_IROTH))
		eb_log(EB_LOG_WARNING, "anyone on this host can read %s; run chmod 600 on it",
		       path);
	users->content = digest_of(users, eb_buf_span(&text));
	*out = EB_TAKE(users);
	return 0;
}

void eb_users_free(struct eb_users *users)
{
	if (!users)
		return;
	eb_accounts_clear(&users->accounts);
	pthread_mutex_destroy(&users->mutex);
	pthread_mutex_destroy(&users->hashing);
	free(users->passwords);
	free(users->path);
	free(users);
}

static int64_t changed_ns(const struct stat *status)
{
	return status->st_ctim.tv_sec * EB_NS_PER_SECOND + status->st_ctim.tv_nsec;
}

static bool may_have_changed(struct eb_users *users)
{
	struct stat now = { 0 };
	unsigned reloads = eb_credentials_reloads();

	(void)stat(users->path, &now); /* a missing file stays all zeros */

	bool changed = users->unsettled || reloads != users->reloads ||
		       now.st_ino != users->seen.st_ino ||
		       changed_ns(&now) != changed_ns(&users->seen);

	users->seen = now;
	users->reloads = reloads;
	users->unsettled = llabs(eb_wall_ns() - changed_ns(&now)) < SETTLING_NS;
	return changed;
}

static void follow_file(struct eb_users *users)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };
	struct eb_error why = { 0 };

	if (!users->path || !may_have_changed(users))
		return;

	bool readable = read_file(users->path, &users->seen, &text, &why) == 0;
	struct digest content =
		digest_of(users, readable ? eb_buf_span(&text) : eb_span_text(why.cause));

	users->unsettled |= !readable; /* the cause may pass, as when descriptors ran out */
	if (memcmp(&content, &users->content, sizeof(content)) == 0)
		return;
	users->content = content;
	if (!readable)
		text.size = 0;
	if (use_text(users, users->path, eb_buf_span(&text), &why) < 0 || !readable)
		eb_log(EB_LOG_ERROR, "%s: %s",
		       users->accounts.count ? "only good lines apply" : "nobody is admitted",
		       eb_error_message(&why).text);
	else
		eb_log(EB_LOG_INFO, "read %s again", users->path);
}

static bool is_known(struct eb_users *users, const char *user, const struct digest *password,
		     struct eb_grants *grants)
{
	EB_LOCK_SCOPE(&users->mutex);
	bool known = false;

	follow_file(users);
	for (size_t i = 0; i < users->accounts.count; i++) {
		if (CRYPTO_memcmp(&users->passwords[i], password, sizeof(*password)) != 0 ||
		    strcmp(users->accounts.items[i].user, user) != 0)
			continue;
		eb_grants_append(grants, &users->accounts.items[i].grants);
		known = true;
	}
	return known;
}

/* The user's, or else anyone's: a stranger's refusal must take as long as a user's. */
static size_t copy_hashes(struct eb_users *users, const char *user, char ***hashes)
{
	EB_LOCK_SCOPE(&users->mutex);
	const char *any = NULL;
	size_t count = 0;

	for (size_t i = 0; i < users->accounts.count; i++) {
		const struct eb_account *account = &users->accounts.items[i];

		any = account->hashed ? account->secret : any;
		if (account->hashed && strcmp(account->user, user) == 0)
			EB_PUSH(*hashes, count, eb_strdup(account->secret));
	}
	if (count == 0 && any)
		EB_PUSH(*hashes, count, eb_strdup(any));
	return count;
}

/* The caller frees the result. NULL if libcrypt refuses. */
static char *hash_with(const char *password, const char *setting)
{
	EB_AUTO_FREE struct crypt_data *data = EB_NEW(struct crypt_data);
	char *hash = eb_strdup(crypt_rn(password, setting, data, sizeof(*data)));

	explicit_bzero(data, sizeof(*data));
	return hash;
}

static void learn(struct eb_users *users, const char *user, const char *hash,
		  const struct digest *password)
{
	EB_LOCK_SCOPE(&users->mutex);
	for (size_t i = 0; i < users->accounts.count; i++) {
		const struct eb_account *account = &users->accounts.items[i];

		if (account->hashed && strcmp(account->user, user) == 0 &&
		    strlen(account->secret) == strlen(hash) &&
		    CRYPTO_memcmp(account->secret, hash, strlen(hash)) == 0)
			users->passwords[i] = *password;
	}
}

bool eb_users_check(struct eb_users *users, const char *user, const char *password,
		    struct eb_grants *grants)
{
	struct digest digest = digest_of(users, eb_span_text(password));
	char **hashes = NULL;

	if (is_known(users, user, &digest, grants))
		return true;

	EB_LOCK_SCOPE(&users->hashing);
	if (is_known(users, user, &digest, grants)) /* to whoever went before us */
		return true;

	size_t count = copy_hashes(users, user, &hashes);

	for (size_t i = 0; i < count; i++) {
		EB_AUTO_FREE char *hash = hash_with(password, hashes[i]);

		if (hash)
			learn(users, user, hash, &digest);
	}
	eb_free_strings(hashes, count);
	return is_known(users, user, &digest, grants);
}

char *eb_users_first_namespace(struct eb_users *users)
{
	EB_LOCK_SCOPE(&users->mutex);
	char *name = NULL;

	for (size_t i = 0; i < users->accounts.count && !name; i++)
		name = eb_grant_namespace(&users->accounts.items[i].grants.items[0]);
	return name;
}

int eb_password_hash(const char *password, char **hash, struct eb_error *err)
{
	char setting[CRYPT_GENSALT_OUTPUT_SIZE];

	if (strlen(password) >= CRYPT_MAX_PASSPHRASE_SIZE || !eb_utf8_valid(eb_span_text(password)))
		return eb_error_set(err, -EINVAL, "a password must be UTF-8, and under %d bytes",
				    CRYPT_MAX_PASSPHRASE_SIZE);
	*hash = crypt_gensalt_rn(NULL, 0, NULL, 0, setting, sizeof(setting))
			? hash_with(password, setting)
			: NULL;
	return *hash ? 0 : eb_error_errno(err, "cannot hash the password");
}
