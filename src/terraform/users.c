#include "terraform/users.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "store/format/settings.h"

#define FILE_LIMIT (4 * EB_MIB)
#define BLANKS " \t"

/* One line. Only a digest of the user and password is kept, so all compare at one length. */
struct grant {
	uint8_t digest[SHA256_DIGEST_LENGTH];
	bool everywhere;
	char **namespaces;
	size_t namespace_count;
};

struct grants {
	struct grant *items;
	size_t count;
};

struct eb_users {
	char *path; /* NULL: there is no file to follow */
	pthread_mutex_t mutex;
	struct grants grants; /* mutex */
	struct stat seen;     /* mutex: the file when it was last read */
};

static void grants_clear(struct grants *grants)
{
	for (size_t i = 0; i < grants->count; i++)
		eb_free_strings(grants->items[i].namespaces, grants->items[i].namespace_count);
	free(grants->items);
	*grants = (struct grants){ 0 };
}

static void digest_of(const char *user, const char *password, uint8_t *digest)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf both = { 0 };

	eb_buf_reserve(&both, strlen(user) + 1 + strlen(password));
	eb_buf_append(&both, user, strlen(user) + 1);
	eb_buf_append(&both, password, strlen(password));
	SHA256(both.data, both.size, digest);
}

/* Cuts the next field off *rest, which becomes NULL after the last. Quotes keep colons and spaces;
 * one that nothing closes at the field's end is an ordinary character. */
static char *next_field(char **rest)
{
	char *field = *rest + strspn(*rest, BLANKS);
	char quote = field[0];

	for (char *end = quote == '"' || quote == '\'' ? strchr(field + 1, quote) : NULL; end;
	     end = strchr(end + 1, quote)) {
		char *after = end + 1 + strspn(end + 1, BLANKS);

		if (*after == ':' || *after == '\0') {
			*rest = *after ? after + 1 : NULL;
			*end = '\0';
			return field + 1;
		}
	}
	return eb_trim(strsep(rest, ":"));
}

static const char *parse_namespaces(char *list, struct grant *grant)
{
	static const char separators[] = ",;\"'" BLANKS;
	char *rest = NULL;

	for (char *name = strtok_r(list, separators, &rest); name && name[0] != '#';
	     name = strtok_r(NULL, separators, &rest)) {
		if (strcmp(name, "*") == 0)
			grant->everywhere = true;
		else if (eb_namespace_check_name(name, NULL) == 0)
			EB_PUSH(grant->namespaces, grant->namespace_count, eb_strdup(name));
		else
			return "what follows the second colon is not a list of namespaces; put a "
			       "password that has a colon in quotes";
	}
	if (!grant->everywhere && grant->namespace_count == 0)
		return "no namespace follows the second colon; name some, or write * for all";
	return NULL;
}

/* Returns what is wrong with the line, or NULL. */
static const char *parse_line(char *line, struct grant *grant)
{
	const char *user = next_field(&line);
	bool quoted = line && strspn(line + strspn(line, BLANKS), "\"'") > 0;
	const char *password = line ? next_field(&line) : "";

	if (!user[0] || !password[0] || strchr(user, ':'))
		return "write user:password or user:password:namespaces";
	if (!quoted && (strstr(password, " #") || strstr(password, "\t#")))
		return "a # follows the password; put the password in quotes if that is part of "
		       "it, "
		       "or the comment on a line of its own";
	if (!eb_utf8_valid(eb_span_text(user)) || !eb_utf8_valid(eb_span_text(password)))
		return "it is not UTF-8, so no client could match it; save the file as UTF-8";
	digest_of(user, password, grant->digest);
	grant->everywhere = !line;
	return line ? parse_namespaces(line, grant) : NULL;
}

static int parse_grants(struct eb_span bytes, struct grants *grants, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };

	eb_buf_reserve(&text, bytes.size + 1);
	eb_buf_append(&text, bytes.data, bytes.size);

	int r = eb_text_normalize(&text, err);

	if (r < 0)
		return r;
	(void)eb_buf_text(&text);

	char *rest = (char *)text.data;

	for (size_t number = 1; rest; number++) {
		char *line = eb_trim(strsep(&rest, "\n"));

		if (line[0] == '\0' || line[0] == '#')
			continue;
		EB_PUSH(grants->items, grants->count, (struct grant){ 0 });

		const char *fault = parse_line(line, &grants->items[grants->count - 1]);

		if (fault)
			return eb_error_set(err, -EINVAL, "line %zu: %s", number, fault);
	}
	return 0;
}

static int read_grants(const char *path, struct grants *grants, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };
	int r = eb_file_read(path, FILE_LIMIT, &text, err);

	if (r < 0)
		return r;
	r = parse_grants(eb_buf_span(&text), grants, err);
	return r < 0 ? eb_error_wrap(err, r, "%s", path) : 0;
}

static struct eb_users *users_new(void)
{
	struct eb_users *users = EB_NEW(struct eb_users);

	pthread_mutex_init(&users->mutex, NULL);
	return users;
}

int eb_users_parse(struct eb_span text, struct eb_users **out, struct eb_error *err)
{
	EB_AUTO(eb_users_free) struct eb_users *users = users_new();
	int r = parse_grants(text, &users->grants, err);

	if (r == 0)
		*out = EB_TAKE(users);
	return r;
}

int eb_users_load(const char *path, struct eb_users **out, struct eb_error *err)
{
	EB_AUTO(eb_users_free) struct eb_users *users = users_new();

	/* A pipe, as from <(...), can be read only once. */
	if (stat(path, &users->seen) == 0 && S_ISREG(users->seen.st_mode))
		users->path = eb_strdup(path);

	int r = read_grants(path, &users->grants, err);

	if (r < 0)
		return r;
	if (users->grants.count == 0)
		return eb_error_set(err, -EINVAL, "%s has no users; add a line of user:password",
				    path);
	if (users->path && (users->seen.st_mode & S_IROTH))
		eb_log(EB_LOG_WARNING, "anyone on this host can read %s; run chmod 600 on it",
		       path);
	*out = EB_TAKE(users);
	return 0;
}

void eb_users_free(struct eb_users *users)
{
	if (!users)
		return;
	grants_clear(&users->grants);
	pthread_mutex_destroy(&users->mutex);
	free(users->path);
	free(users);
}

static void follow_file(struct eb_users *users)
{
	struct grants fresh = { 0 };
	struct eb_error err = { 0 };
	struct stat now = { 0 };

	if (!users->path)
		return;
	(void)stat(users->path, &now); /* a missing file stays all zeros, and is reported once */
	if (now.st_ino == users->seen.st_ino && now.st_size == users->seen.st_size &&
	    now.st_ctim.tv_sec == users->seen.st_ctim.tv_sec &&
	    now.st_ctim.tv_nsec == users->seen.st_ctim.tv_nsec)
		return;
	users->seen = now;
	if (read_grants(users->path, &fresh, &err) < 0) {
		eb_log(EB_LOG_ERROR, "keeping the previous users: %s", eb_error_message(&err).text);
		grants_clear(&fresh);
		return;
	}
	grants_clear(&users->grants);
	users->grants = fresh;
	eb_log(EB_LOG_INFO, "read %s again", users->path);
}

static bool covers(const struct grant *grant, const char *namespace_name)
{
	for (size_t i = 0; i < grant->namespace_count; i++)
		if (strcmp(grant->namespaces[i], namespace_name) == 0)
			return true;
	return grant->everywhere;
}

enum eb_admission eb_users_check(struct eb_users *users, const char *user, const char *password,
				 const char *namespace_name)
{
	enum eb_admission access = EB_STRANGER;
	uint8_t digest[SHA256_DIGEST_LENGTH];

	digest_of(user, password, digest);

	EB_LOCK_SCOPE(&users->mutex);
	follow_file(users);
	for (size_t i = 0; i < users->grants.count; i++) {
		const struct grant *grant = &users->grants.items[i];

		if (CRYPTO_memcmp(grant->digest, digest, sizeof(digest)) == 0 &&
		    access != EB_ADMITTED)
			access = covers(grant, namespace_name) ? EB_ADMITTED : EB_FORBIDDEN;
	}
	return access;
}

char *eb_users_first_namespace(struct eb_users *users)
{
	EB_LOCK_SCOPE(&users->mutex);
	for (size_t i = 0; i < users->grants.count; i++)
		if (users->grants.items[i].namespace_count > 0)
			return eb_strdup(users->grants.items[i].namespaces[0]);
	return NULL;
}
