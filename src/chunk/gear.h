/* gear.h - the table behind the rolling hashes. Private to this folder. */
#pragma once
#include <stdint.h>

/* 256 numbers, one for each byte value. */
const uint64_t *eb_gear_table(void);
