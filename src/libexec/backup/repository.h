/* The tasks that concern a restic repository. Each gives its result, as order.h has it. */
#pragma once

#include "libexec/backup/order.h"

json_t *repository_init(const struct order *order, GError **error);
json_t *repository_list(const struct order *order, GError **error);
json_t *repository_back_up(const struct order *order, GError **error);
json_t *repository_prune(const struct order *order, GError **error);
json_t *repository_restore(const struct order *order, GError **error);
