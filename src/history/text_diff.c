#include "history/text_diff.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/spawn.h"
#include "base/text.h"

struct side {
	const char *label;
	struct eb_span text;
};

static bool is_text(struct eb_span bytes)
{
	return bytes.size == 0 || (!memchr(bytes.data, '\0', bytes.size) && eb_utf8_valid(bytes));
}

static int in_memory(struct eb_span bytes, unsigned flags)
{
	int fd = memfd_create("diff", flags);

	if (fd < 0 || eb_pwrite_all(fd, bytes.data, bytes.size, 0) == 0)
		return fd;
	close(fd);
	return -1;
}

static int run_diff(struct side before, struct side after, struct eb_buf *out, struct eb_error *err)
{
	EB_AUTO_CLOSE int old = in_memory(before.text, MFD_CLOEXEC);
	EB_AUTO_CLOSE int next = in_memory(after.text, 0);
	EB_AUTO_CLOSE int result = in_memory((struct eb_span){ 0 }, MFD_CLOEXEC);
	EB_AUTO_FREE char *next_path = eb_format("/dev/fd/%d", next);
	struct eb_spawn_options options = { .streams = { old, result, -1 },
					    .death_signal = SIGKILL };
	pid_t child = 0;

	if (old < 0 || next < 0 || result < 0)
		return eb_error_errno(err, "cannot hold the texts in memory");
	if (eb_spawn(EB_WORDS("diff", "-u", "--speed-large-files", "-L", before.label, "-L",
			      after.label, "-", next_path),
		     (char *const[]){ NULL }, &options, &child, err) < 0)
		return eb_error_wrap(err, -ELIBACC, "comparing texts needs GNU diffutils");

	int status = eb_spawn_wait(child);
	off_t size = lseek(result, 0, SEEK_END);

	if (!WIFEXITED(status) || WEXITSTATUS(status) > 1 || size < 0 ||
	    eb_pread_all(result, eb_buf_reserve(out, (size_t)size + 1), (size_t)size, 0) != size)
		return eb_error_set(err, -EIO,
				    "diff failed; get both generations, and compare those");
	out->size += (size_t)size;
	return 0;
}

static char *label_of(const char *path, const struct eb_generation *generation)
{
	EB_AUTO_FREE char *shown = eb_escape(path);

	return generation ? eb_format("%s\tgeneration %" PRIu64, shown, generation->number)
			  : eb_strdup("/dev/null");
}

int eb_generations_diff(const struct eb_file_history *file, const char *path,
			const struct eb_generation *const sides[2], struct eb_buf *out,
			struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf old = { 0 };
	EB_CLEANUP(eb_buf_wipe) struct eb_buf next = { 0 };

	if (EB_MAX(eb_size_of(sides[0]), eb_size_of(sides[1])) > EB_TEXT_DIFF_MAX)
		return 0;

	int r = eb_history_content(file, sides[0], &old, err);

	if (r == 0)
		r = eb_history_content(file, sides[1], &next, err);
	if (r < 0 || !is_text(eb_buf_span(&old)) || !is_text(eb_buf_span(&next)))
		return r;

	EB_AUTO_FREE char *old_label = label_of(path, sides[0]);
	EB_AUTO_FREE char *next_label = label_of(path, sides[1]);

	r = run_diff((struct side){ old_label, eb_buf_span(&old) },
		     (struct side){ next_label, eb_buf_span(&next) }, out, err);
	return r < 0 ? r : 1;
}
