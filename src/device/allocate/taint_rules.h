/* Keeps the inventory told of the DeviceTaintRules, and works out whom they evict. */
#pragma once

#include "device/private.h"

struct taint_rules *taint_rules_new(const struct device_manager *manager);
void taint_rules_free(struct taint_rules *rules);
