/* The flags that stand for a volume's settings, made from base/volume_setting_rows.h. */
#pragma once

#include <jansson.h>

#include "cli/framework/command.h"

/* For a command's shared_flags. */
extern struct flag create_setting_flags[];
extern struct flag register_setting_flags[];
extern struct flag modify_setting_flags[];

/* The settings whose flags were given, as the body of a request. */
json_t *volume_flags_read(struct cli *cli, GError **error);
