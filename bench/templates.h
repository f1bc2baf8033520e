/* templates.h - the text that sample states are made from.
 *
 * A template is JSON with ' for ", no indentation, and these fields:
 *
 *   @1 to @9  that many random hexadecimal digits     @n  a random number below 256
 *   @i        the resource's id                       @r  the resource's name
 *   @m        its module's name                       @v  an id that its module shares
 *   @a        the account number                      @z  a zone letter
 *   @w        a random word                           @b  true or false
 *   @e        the value that edits change             @d  the list of dependencies
 */
#pragma once
#include <stddef.h>

struct eb_resource_template {
	const char *type;
	const char *attributes;
};

extern const struct eb_resource_template eb_resource_templates[];
extern const size_t eb_resource_template_count;

/* What follows the attributes of every resource. */
extern const char eb_resource_tail[];
