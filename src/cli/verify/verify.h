/* berth plugin verify. */
#pragma once

#include "cli/framework/command.h"

extern const struct flag verify_flags[];

bool verify_plugin(struct cli *cli, GError **error);
