/* A claim's CDI spec: what preparing makes and unpreparing removes. */
#pragma once

#include "drivers/host/driver.h"

struct prepared_device {
	char *request;
	char *name;
	char *cdi_name;
};

/* Writes the spec of this driver's devices in a ResourceClaim, which must have that UID. Returns an
 * array of struct prepared_device. */
GPtrArray *claim_prepare(const struct settings *settings, const char *uid, const json_t *claim,
			 GError **error);
bool claim_unprepare(const struct settings *settings, const char *uid, GError **error);
