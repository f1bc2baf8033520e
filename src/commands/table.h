/* table.h - every command, from commands.def. */
#pragma once
#include "cli/catalog.h"

extern const struct eb_catalog_line eb_commands[];
