/* page_directory.h - the pages that list files, with their last run and lock. */
#pragma once
#include "server/exchange.h"

eb_view eb_page_namespaces;
eb_view eb_page_directory;
