#include "etcd/credentials.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

#define PASSWORD_FILE_MAX 65536

static atomic_uint reloads;

void eb_credentials_reload(void)
{
	reloads++;
}

unsigned eb_credentials_reloads(void)
{
	return reloads;
}

int eb_password_take(struct eb_buf *text, const char *source, char **password, struct eb_error *err)
{
	int r = eb_text_normalize(text, err);

	if (r < 0)
		return r;

	char *line = (char *)eb_buf_text(text);

	line[strcspn(line, "\n")] = '\0';
	if (!*line)
		return eb_error_set(err, -EINVAL, "the first line of %s is empty", source);
	eb_secret_set(password, line);
	return 0;
}

int eb_password_read(const char *path, char **password, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };
	int r = eb_file_read(path, PASSWORD_FILE_MAX, &text, err);

	return r < 0 ? r : eb_password_take(&text, path, password, err);
}
