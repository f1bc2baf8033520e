#include "commands/table.h"

#define EB_HEADING(text)
#define EB_COMMAND(name) extern const struct eb_command eb_cmd_##name[];
#include "commands/commands.def"
#undef EB_COMMAND
#undef EB_HEADING

const struct eb_catalog_line eb_commands[] = {
#define EB_HEADING(text) { .heading = (text) },
#define EB_COMMAND(name) { .commands = eb_cmd_##name },
#include "commands/commands.def"
	{ 0 },
};
