/* A schedule's commands before and after the cut. */
#pragma once

#include "libexec/backup/order.h"

#define COMMAND_TIMEOUT_MS (10 * 60 * 1000)

/* For TASK_COMMANDS and TASK_SETTLE. After a failure, *output may be what a command printed. */
json_t *commands_run(const struct order *order, char **output, GError **error);
