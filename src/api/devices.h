/* The routes for devices, DeviceClasses, ResourceClaims and ResourceClaimTemplates. */
#pragma once

#include "api/api.h"
#include "device/manager.h"

void api_add_devices(struct api *api, struct device_manager *manager);
