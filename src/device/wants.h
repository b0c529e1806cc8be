/* What a workload asks for in the way of devices. It is part of the workload's record, and the
 * "devices", "resourceClaims" and "pod" members of a request to acquire. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/schema.h"

struct class_want {
	char *class;   /* a DeviceClass, a DRA driver or a device plugin's resource */
	int64_t count; /* 0 means 1 */
};

/* Names exactly one of a claim and a template. */
struct pod_resource_claim {
	char *name;
	char *resource_claim_name;
	char *template_name;
};

struct container_resource_claim {
	char *name;    /* of a struct pod_resource_claim */
	char *request; /* NULL for all of them */
};

struct pod_container {
	char *name;
	GPtrArray *claims;  /* of struct container_resource_claim */
	GPtrArray *devices; /* of struct class_want: its extended resources */
	bool ends_first;    /* an init container: it has ended before those after it start */
};

struct pod {
	GPtrArray *claims;     /* of struct pod_resource_claim */
	GPtrArray *containers; /* of struct pod_container */
};

struct device_wants {
	GPtrArray *devices; /* of struct class_want */
	char **resource_claims;
	struct pod *pod; /* or NULL */
};

extern const struct schema class_want_schema;
extern const struct schema pod_schema;
extern const struct schema device_wants_schema;

/* The three fields, for a schema whose struct has a struct device_wants as `member` and whose
 * JSON has them at its own level. */
#define DEVICE_WANTS_FIELDS(member)                                                                \
	FIELD_LIST("devices", member.devices, &class_want_schema),                                 \
		FIELD_STRV("resourceClaims", member.resource_claims),                              \
		FIELD_POINTER("pod", member.pod, &pod_schema)

bool device_wants_are_empty(const struct device_wants *wants);
