#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/internal.h"

enum {
	LONGEST_ANSWER = 4096 /* a terminal's line holds no more */
};

/* A terminal gives one line to a read. Returns the byte that ended it, or 0 at the end of input. */
static int read_answer(int fd, struct eb_buf *answer, struct eb_error *err)
{
	ssize_t size = read(fd, eb_buf_reserve(answer, LONGEST_ANSWER + 1), LONGEST_ANSWER);

	if (size < 0 && errno == EINTR)
		return eb_error_set(err, -EINTR, "interrupted");
	if (size < 0)
		return eb_error_errno(err, "cannot read from the terminal");
	answer->size = (size_t)size;
	return size ? answer->data[answer->size - 1] : 0;
}

int eb_prompt_password(const char *question, struct eb_buf *password, struct eb_error *err)
{
	EB_AUTO_CLOSE int fd = open("/dev/tty", O_RDWR | O_CLOEXEC);
	EB_AUTO_FREE char *shown = eb_escape(question);
	struct termios usual;

	if (fd < 0 || tcgetattr(fd, &usual) < 0)
		return -ENOTTY;

	/* Ctrl-C ends the line instead of the process, so that echo always comes back. */
	struct termios quiet = usual;

	quiet.c_lflag = (usual.c_lflag & ~(tcflag_t)(ECHO | ISIG)) | ICANON;
	quiet.c_cc[VEOL] = usual.c_cc[VINTR];
	if (tcsetattr(fd, TCSAFLUSH, &quiet) < 0)
		return eb_error_errno(err, "cannot hide what is typed");
	dprintf(fd, "%s: ", shown);

	int last = read_answer(fd, password, err);

	tcsetattr(fd, TCSAFLUSH, &usual);
	dprintf(fd, "\n");
	if (last < 0)
		return last;
	if (last != '\n' || password->size == 1)
		return eb_error_set(err, -ECANCELED, "no password was given");
	password->size--;
	return 0;
}

int eb_cli_confirm(const struct eb_cli *cli, struct eb_error *err, const char *format, ...)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf answer = { 0 };
	char question[1024];
	va_list arguments;

	if (eb_cli_has(cli, "yes"))
		return 0;
	va_start(arguments, format);
	(void)vsnprintf(question, sizeof(question), format, arguments);
	va_end(arguments);
	if (!isatty(STDIN_FILENO))
		return eb_error_set(err, -EINVAL, "%s There is no terminal to ask on; give --yes",
				    question);

	EB_AUTO_FREE char *shown = eb_escape(question);

	(void)fprintf(stderr, "%s [y/N] ", shown);

	int last = read_answer(STDIN_FILENO, &answer, err);

	if (last != '\n')
		(void)fputc('\n', stderr);
	if (last < 0)
		return last;

	const char *word = eb_trim((char *)eb_buf_text(&answer));

	if (strcasecmp(word, "y") != 0 && strcasecmp(word, "yes") != 0)
		return eb_error_set(err, -ECANCELED, "not confirmed; nothing was changed");
	return 0;
}
