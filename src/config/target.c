#include "config/target.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "base/suggest.h"
#include "base/text.h"
#include "config/contexts.h"
#include "config/etcdctl.h"
#include "etcd/credentials.h"
#include "etcd/endpoint.h"

enum {
	SHORTEST_LEASE_SECONDS = 2, /* etcd raises anything less to this */
	LONGEST_LEASE_SECONDS = 3600,
	LONGEST_TIMEOUT_DAYS = 365,
};

/* A greater source wins. */
enum source {
	FROM_NOWHERE,
	FROM_CONTEXT,
	FROM_ENVIRONMENT,
	FROM_FLAG,
};

struct resolver {
	const struct eb_target_request *request;
	const struct eb_contexts *contexts;
	const struct eb_context *context;
	enum source sources[EB_SETTING_COUNT];
	struct eb_target *target;
	bool discovered;
};

static const char *value_of(const struct resolver *resolver, enum eb_setting setting)
{
	return resolver->target->values.of[setting];
}

static void set(struct resolver *resolver, enum eb_setting setting, const char *value,
		enum source source)
{
	eb_setting_values_set(&resolver->target->values, setting, value);
	resolver->sources[setting] = source;
}

static void unset(struct resolver *resolver, enum eb_setting setting)
{
	set(resolver, setting, NULL, FROM_NOWHERE);
}

/* Says where a bad value came from. */
static int blame(const struct resolver *resolver, enum eb_setting setting, int code,
		 struct eb_error *err)
{
	if (resolver->sources[setting] == FROM_FLAG)
		return eb_error_wrap(err, code, "--%s", eb_setting_name(setting));
	if (resolver->sources[setting] == FROM_ENVIRONMENT)
		return eb_error_wrap(err, code, "%s", eb_setting_variable(setting));
	return eb_error_wrap(err, code, "%s, line %d: %s", resolver->contexts->path,
			     resolver->context->lines[setting], eb_setting_name(setting));
}

static bool is_local(const char *context)
{
	return context && strcasecmp(context, EB_LOCAL_CONTEXT) == 0;
}

static int find_context(struct resolver *resolver, struct eb_error *err)
{
	const struct eb_contexts *contexts = resolver->contexts;
	const char *name = resolver->request->context;
	struct eb_suggestion suggestion = { .typed = name };

	if (name && !*name)
		return eb_error_set(err, -EINVAL,
				    "--context is empty; give it a value or leave it out");
	resolver->context = eb_contexts_find(contexts, name ? name : EB_DEFAULT_CONTEXT);
	if (resolver->context || !name || resolver->request->local_endpoint)
		return 0;
	if (is_local(name) && resolver->request->flags.of[EB_SETTING_ENDPOINTS])
		return 0;
	for (size_t i = 0; i < contexts->count; i++)
		eb_suggest(&suggestion, contexts->items[i].name);
	if (suggestion.best)
		return eb_error_set(err, -ENOENT, "no context '%s' in %s; did you mean '%s'?", name,
				    contexts->path, suggestion.best);
	return eb_error_set(err, -ENOENT, "no context '%s' in %s; see 'etcdblob context ls'", name,
			    contexts->path);
}

/* A path is made absolute, because a daemon leaves the folder that it started in. */
static void set_typed(struct resolver *resolver, enum eb_setting setting, const char *value,
		      enum source source)
{
	EB_AUTO_FREE char *absolute = eb_setting_is_path(setting) ? eb_absolute_path(value) : NULL;

	set(resolver, setting, absolute ? absolute : value, source);
}

static int gather_one(struct resolver *resolver, enum eb_setting setting, struct eb_error *err)
{
	const char *flag = resolver->request->flags.of[setting];
	const char *variable = resolver->request->environment ? eb_setting_variable(setting) : NULL;
	const char *inherited = variable ? getenv(variable) : NULL;

	/* Most often an unset shell variable, which must not quietly mean the default. */
	if (flag && !*flag)
		return eb_error_set(err, -EINVAL, "--%s is empty; give it a value or leave it out",
				    eb_setting_name(setting));
	if (flag) {
		set_typed(resolver, setting, flag, FROM_FLAG);
	} else if (inherited && *inherited) {
		set_typed(resolver, setting, inherited, FROM_ENVIRONMENT);
	} else if (resolver->context && resolver->context->values.of[setting]) {
		resolver->target->values.of[setting] =
			eb_context_value(resolver->contexts, resolver->context, setting);
		resolver->sources[setting] = FROM_CONTEXT;
	}
	return 0;
}

static int use_local_cluster(struct resolver *resolver, struct eb_error *err)
{
	for (enum eb_setting each = 0; each < EB_SETTING_QUOTA; each++) {
		if (resolver->sources[each] == FROM_FLAG)
			return eb_error_set(err, -EINVAL, "--%s does not go with the local etcd",
					    eb_setting_name(each));
		unset(resolver, each);
	}
	set(resolver, EB_SETTING_ENDPOINTS, resolver->request->local_endpoint, FROM_FLAG);
	set(resolver, EB_SETTING_PRIVATE, "true", FROM_FLAG);
	return 0;
}

/* What a context says of its own etcd does not hold for another. The default context, which nobody
 * asked for, does not even lend its credentials. */
static void mind_other_endpoints(struct resolver *resolver)
{
	const struct eb_context *context = resolver->context;
	const char *own = context ? context->values.of[EB_SETTING_ENDPOINTS] : NULL;
	const char *used = value_of(resolver, EB_SETTING_ENDPOINTS);
	bool named = resolver->request->context != NULL;

	if (!own || strcmp(own, used) != 0)
		unset(resolver, EB_SETTING_PRIVATE);
	if (!own || strcmp(own, used) == 0)
		return;
	if (named && resolver->sources[EB_SETTING_ENDPOINTS] == FROM_ENVIRONMENT)
		eb_log(EB_LOG_WARNING, "%s overrides the endpoints of context '%s'",
		       resolver->discovered ? EB_DISCOVERY_VARIABLE
					    : eb_setting_variable(EB_SETTING_ENDPOINTS),
		       context->name);
	for (enum eb_setting each = 0; !named && each <= EB_SETTING_QUOTA; each++) {
		if (resolver->sources[each] == FROM_CONTEXT)
			unset(resolver, each);
	}
}

static bool asks_for_tls(const struct resolver *resolver)
{
	const struct eb_context *context = resolver->context;
	/* The default context's certificates go with its own endpoints. */
	bool lends =
		resolver->request->context || !context || !context->values.of[EB_SETTING_ENDPOINTS];
	enum source source =
		EB_MAX(resolver->sources[EB_SETTING_CACERT], resolver->sources[EB_SETTING_CERT]);

	return source >= (lends ? FROM_CONTEXT : FROM_ENVIRONMENT);
}

/* As in etcdctl, discovery wins over the variable for endpoints. */
static int use_given_cluster(struct resolver *resolver, struct eb_error *err)
{
	bool environment = resolver->request->environment;
	EB_AUTO_FREE char *discovered = NULL;
	int r = environment && resolver->sources[EB_SETTING_ENDPOINTS] != FROM_FLAG
			? eb_etcdctl_discover(asks_for_tls(resolver), &discovered, err)
			: 0;

	if (r < 0)
		return r;
	resolver->discovered = discovered != NULL;
	if (discovered)
		set(resolver, EB_SETTING_ENDPOINTS, discovered, FROM_ENVIRONMENT);
	mind_other_endpoints(resolver);
	return environment ? eb_etcdctl_check(&resolver->target->values, err) : 0;
}

static int read_password_file(struct resolver *resolver, struct eb_error *err)
{
	const char *path = value_of(resolver, EB_SETTING_PASSWORD_FILE);
	char *password = NULL;

	if (eb_password_read(path, &password, err) < 0)
		return blame(resolver, EB_SETTING_PASSWORD_FILE, -EINVAL, err);
	set(resolver, EB_SETTING_PASSWORD, password, resolver->sources[EB_SETTING_PASSWORD_FILE]);
	eb_secret_set(&password, NULL);
	if (eb_file_can_reread(path))
		resolver->target->etcd.password_file = path;
	return 0;
}

/* As in etcdctl, a user's name may hold a colon only if the password is given apart from it. */
static void split_user(struct resolver *resolver, enum source password_source)
{
	char *colon = strchr(value_of(resolver, EB_SETTING_USER), ':');
	enum source source = resolver->sources[EB_SETTING_USER];

	if (!colon || password_source == source)
		return;
	if (password_source < source)
		set(resolver, EB_SETTING_PASSWORD, colon + 1, source);
	explicit_bzero(colon, strlen(colon));
}

static bool password_is_anothers(const struct resolver *resolver, enum source password_source)
{
	if (password_source != FROM_CONTEXT)
		return false;

	const char *owner = resolver->context->values.of[EB_SETTING_USER];
	const char *user = value_of(resolver, EB_SETTING_USER);

	return owner && (!user || strcmp(owner, user) != 0);
}

static void warn_if_exposed(const struct resolver *resolver)
{
	struct stat status;

	if (resolver->sources[EB_SETTING_PASSWORD] == FROM_CONTEXT &&
	    stat(resolver->contexts->path, &status) == 0 && (status.st_mode & S_IROTH))
		eb_log(EB_LOG_WARNING, "%s holds a password that anyone can read; chmod 600 it",
		       resolver->contexts->path);
}

static int resolve_password(struct resolver *resolver, struct eb_error *err)
{
	const enum source *sources = resolver->sources;
	enum source apart = EB_MAX(sources[EB_SETTING_PASSWORD], sources[EB_SETTING_PASSWORD_FILE]);
	enum eb_setting given = sources[EB_SETTING_PASSWORD] == apart ? EB_SETTING_PASSWORD
								      : EB_SETTING_PASSWORD_FILE;

	if (apart && sources[EB_SETTING_PASSWORD] == sources[EB_SETTING_PASSWORD_FILE]) {
		eb_error_set(err, -EINVAL, "a password file is given too; keep one of the two");
		return blame(resolver, EB_SETTING_PASSWORD, -EINVAL, err);
	}
	if (!value_of(resolver, EB_SETTING_USER)) {
		if (apart == FROM_FLAG)
			return eb_error_set(err, -EINVAL, "--%s needs --user",
					    eb_setting_name(given));
		unset(resolver, EB_SETTING_PASSWORD);
		return 0;
	}
	if (password_is_anothers(resolver, apart)) {
		unset(resolver, EB_SETTING_PASSWORD);
		unset(resolver, EB_SETTING_PASSWORD_FILE);
		apart = FROM_NOWHERE;
	}
	split_user(resolver, apart);
	if (sources[EB_SETTING_PASSWORD_FILE] > sources[EB_SETTING_PASSWORD])
		return read_password_file(resolver, err);
	warn_if_exposed(resolver);
	return 0;
}

static int parse_timeout(const char *text, int64_t *ms, struct eb_error *err)
{
	int r = eb_parse_duration(text, ms, err);

	if (r == 0 && (*ms == 0 || *ms > LONGEST_TIMEOUT_DAYS * INT64_C(86400000)))
		return eb_error_set(err, -EINVAL, "'%s' is not between 1ms and %dd", text,
				    LONGEST_TIMEOUT_DAYS);
	return r;
}

static int parse_lease(const char *text, int64_t *seconds, struct eb_error *err)
{
	int64_t ms = 0;
	int r = eb_parse_duration(text, &ms, err);

	*seconds = ms / 1000;
	if (r == 0 && (*seconds < SHORTEST_LEASE_SECONDS || *seconds > LONGEST_LEASE_SECONDS))
		return eb_error_set(err, -EINVAL, "'%s' is not between %ds and %ds", text,
				    SHORTEST_LEASE_SECONDS, LONGEST_LEASE_SECONDS);
	return r;
}

static int parse_rate(const char *text, uint64_t *bytes, struct eb_error *err)
{
	EB_AUTO_FREE char *size = eb_strdup(text);
	char *slash = strrchr(eb_trim(size), '/');

	if (slash && strcasecmp(slash, "/s") == 0)
		*slash = '\0';
	return eb_parse_size(size, bytes, err);
}

static int parse_value(struct eb_target *target, enum eb_setting setting, struct eb_error *err)
{
	const char *text = target->values.of[setting];

	if (!text)
		return 0;
	switch (setting) {
	case EB_SETTING_QUOTA:
		return eb_parse_size(text, &target->store.quota_bytes, err);
	case EB_SETTING_PRIVATE:
		return eb_parse_bool(text, &target->store.private_cluster, err);
	case EB_SETTING_TIMEOUT:
		return parse_timeout(text, &target->etcd.timeout_ms, err);
	case EB_SETTING_WRITE_RATE:
		return parse_rate(text, &target->store.write_rate, err);
	case EB_SETTING_LEASE:
		return parse_lease(text, &target->store.lease_seconds, err);
	default:
		return 0;
	}
}

static void point_at_values(struct eb_target *target)
{
	const char *const *of = target->values.of;

	target->etcd.endpoints = of[EB_SETTING_ENDPOINTS];
	target->etcd.cacert = of[EB_SETTING_CACERT];
	target->etcd.cert = of[EB_SETTING_CERT];
	target->etcd.key = of[EB_SETTING_KEY];
	target->etcd.user = of[EB_SETTING_USER];
	target->etcd.password = of[EB_SETTING_PASSWORD];
	target->store.key_file = of[EB_SETTING_KEY_FILE];
	target->store.inherited_locks = getenv(EB_LOCKS_VARIABLE);
	target->store.prefix = of[EB_SETTING_PREFIX] ? of[EB_SETTING_PREFIX] : EB_DEFAULT_PREFIX;
	target->store.namespace_name =
		of[EB_SETTING_NAMESPACE] ? of[EB_SETTING_NAMESPACE] : EB_DEFAULT_NAMESPACE;
}

static int resolve(struct resolver *resolver, struct eb_error *err)
{
	int r = find_context(resolver, err);

	for (enum eb_setting each = 0; r == 0 && each < EB_SETTING_COUNT; each++)
		r = gather_one(resolver, each, err);
	if (r < 0)
		return r;
	if (resolver->request->local_endpoint)
		r = use_local_cluster(resolver, err);
	else
		r = use_given_cluster(resolver, err);
	for (enum eb_setting each = 0; r == 0 && each < EB_SETTING_COUNT; each++) {
		r = parse_value(resolver->target, each, err);
		if (r < 0)
			blame(resolver, each, r, err);
	}
	return r < 0 ? r : resolve_password(resolver, err);
}

bool eb_target_means_local(const struct eb_target_request *request)
{
	EB_CLEANUP(eb_contexts_clear) struct eb_contexts contexts = { 0 };

	if (!is_local(request->context) || request->flags.of[EB_SETTING_ENDPOINTS] ||
	    eb_contexts_load(&contexts, NULL) < 0)
		return false;

	const struct eb_context *context = eb_contexts_find(&contexts, request->context);

	return !context || !context->values.of[EB_SETTING_ENDPOINTS];
}

int eb_target_resolve(const struct eb_target_request *request, struct eb_target *target,
		      struct eb_error *err)
{
	EB_CLEANUP(eb_contexts_clear) struct eb_contexts contexts = { 0 };
	struct resolver resolver = { .request = request, .contexts = &contexts, .target = target };
	int r = request->no_config_file ? 0 : eb_contexts_load(&contexts, err);

	*target = (struct eb_target){ 0 };
	if (r == 0)
		r = resolve(&resolver, err);
	if (r < 0) {
		eb_target_clear(target);
		return r;
	}
	point_at_values(target);
	return 0;
}

int eb_target_of_context(const char *name, struct eb_target *target, struct eb_error *err)
{
	int r = eb_target_resolve(&(struct eb_target_request){ .context = name }, target, err);

	if (r < 0 || target->etcd.endpoints)
		return r;
	eb_target_clear(target);
	return eb_error_set(err, -EINVAL, "context '%s' has no endpoints; add them to it", name);
}

const char *eb_target_inherited_context(void)
{
	const char *name = getenv("ETCDBLOB_CONTEXT");

	return name && *name ? name : NULL;
}

void eb_target_set_password(struct eb_target *target, const char *password)
{
	eb_setting_values_set(&target->values, EB_SETTING_PASSWORD, password);
	target->etcd.password = target->values.of[EB_SETTING_PASSWORD];
}

void eb_target_clear(struct eb_target *target)
{
	eb_setting_values_clear(&target->values);
	*target = (struct eb_target){ 0 };
}
