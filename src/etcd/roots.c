#include "etcd/roots.h"

#include <dirent.h>
#include <errno.h>
#include <openssl/x509.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/map.h"
#include "base/text.h"

#define MAX_FILE_SIZE (4 * EB_MIB)
#define BEGIN_LINE "-----BEGIN CERTIFICATE-----"
#define END_LINE "-----END CERTIFICATE-----"

EB_DEFINE_AUTO(DIR, closedir)

/* A folder has most certificates under several names, and each costs time to parse. */
struct roots {
	struct eb_buf *pem;
	struct eb_map seen;
};

static char *first_folder;

static void note_folder(void)
{
	first_folder = getcwd(NULL, 0);
}

static char *locate(const char *path)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, note_folder);
	return path[0] == '/' || !first_folder ? eb_strdup(path)
					       : eb_format("%s/%s", first_folder, path);
}

/* Returns how many certificates the file has. */
static int add_file(struct roots *roots, const char *path, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 }; /* it may hold a key too */
	EB_CLEANUP(eb_buf_clear) struct eb_buf block = { 0 };
	int r = eb_file_read(path, MAX_FILE_SIZE, &text, err);
	int count = 0;

	if (r == 0)
		r = eb_text_normalize(&text, err);
	if (r < 0)
		return r;
	for (char *rest = (char *)eb_buf_text(&text); rest;) {
		const char *line = eb_trim(strsep(&rest, "\n"));
		bool begins = strcmp(line, BEGIN_LINE) == 0;

		if (begins)
			block.size = 0;
		if (*line && (begins || block.size > 0))
			eb_buf_printf(&block, "%s\n", line);
		if (block.size == 0 || strcmp(line, END_LINE) != 0)
			continue;
		if (!eb_map_has(&roots->seen, eb_buf_span(&block)))
			eb_buf_append(roots->pem, block.data, block.size);
		eb_map_put(&roots->seen, eb_buf_span(&block), NULL);
		block.size = 0;
		count++;
	}
	return count;
}

static void add_folder(struct roots *roots, const char *name)
{
	EB_AUTO_FREE char *folder = locate(name);
	EB_AUTO(closedir) DIR *entries = opendir(folder);

	for (struct dirent *entry; entries && (entry = readdir(entries));) {
		EB_AUTO_FREE char *path = eb_format("%s/%s", folder, entry->d_name);
		struct stat status;

		if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
			(void)add_file(roots, path, NULL);
	}
}

static const char *variable(const char *name)
{
	const char *value = secure_getenv(name);

	return value && *value ? value : NULL;
}

/* Like etcdctl we go on without it, since it may be there for other programs. */
static void add_named_file(struct roots *roots, const char *name)
{
	static atomic_bool warned;
	EB_AUTO_FREE char *path = locate(name);
	struct eb_error why = { 0 };
	int r = add_file(roots, path, &why);

	if (r == 0)
		r = eb_error_set(&why, -EINVAL, "%s holds no certificate in PEM", path);
	if (r < 0 && !atomic_exchange(&warned, true))
		eb_log(EB_LOG_WARNING, "not using SSL_CERT_FILE: %s", eb_error_message(&why).text);
}

void eb_roots_from_environment(struct eb_buf *pem)
{
	const char *file = variable("SSL_CERT_FILE");
	EB_AUTO_FREE char *folders = eb_strdup(variable("SSL_CERT_DIR"));
	struct roots roots = { .pem = pem };

	if (!file && !folders)
		return;
	if ((!file || !folders) && add_file(&roots, X509_get_default_cert_file(), NULL) <= 0)
		add_folder(&roots, X509_get_default_cert_dir());
	if (file)
		add_named_file(&roots, file);
	for (char *rest = folders; rest;) {
		const char *folder = strsep(&rest, ":");

		if (*folder)
			add_folder(&roots, folder);
	}
	eb_map_clear(&roots.seen);

	/* With no text at all, gRPC would fall back on the system's. */
	if (pem->size == 0)
		eb_buf_printf(pem, "\n");
	(void)eb_buf_text(pem);
}
