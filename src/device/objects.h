/* The stored forms of DeviceClass, DeviceTaintRule, ResourceClaimTemplate and ResourceClaim. Their
 * specs mirror resource.k8s.io/v1 field for field. No I/O. */
#pragma once

#include "object/meta.h"

/* Of requests, constraints, configurations and selectors, each. */
#define RESOURCE_CLAIM_MAX_ITEMS 32
#define RESOURCE_CLAIM_MAX_ALTERNATIVES 8
#define RESOURCE_CLAIM_MAX_CONSUMERS 256
#define REQUEST_MAX_DEVICES 128
#define CONFIG_MAX_BYTES 10240

struct selector {
	struct selector_cel {
		char *expression;
	} cel;
};

enum toleration_operator {
	TOLERATE_EQUAL,
	TOLERATE_EXISTS,
};

struct toleration {
	char *key;
	enum toleration_operator comparison;
	char *value;
	char *effect;
	json_t *seconds; /* an integer, or NULL for no limit */
};

enum allocation_mode {
	ALLOCATE_EXACT_COUNT,
	ALLOCATE_ALL,
};

/* What a request asks for `exactly`, or one of its alternatives; only those have a name. */
struct alternative {
	char *name;
	char *class;
	GPtrArray *selectors; /* of struct selector */
	enum allocation_mode mode;
	int64_t count;          /* 0 means 1 */
	GPtrArray *tolerations; /* of struct toleration */
	bool admin_access;
	json_t *capacity; /* {"requests": {NAME: QUANTITY}} */
};

struct resource_claim_request {
	char *name;
	struct alternative *exactly;
	GPtrArray *first_available; /* of struct alternative */
};

struct resource_claim_constraint {
	char **requests; /* none means all */
	char *match_attribute;
	char *distinct_attribute;
};

struct device_config {
	char *source; /* only in an allocation */
	char **requests;
	struct opaque_config {
		char *driver;
		json_t *parameters;
	} opaque;
};

struct resource_claim_spec {
	struct resource_claim_devices {
		GPtrArray *requests;    /* of struct resource_claim_request */
		GPtrArray *constraints; /* of struct resource_claim_constraint */
		GPtrArray *config;      /* of struct device_config */
	} devices;
};

struct device_class {
	struct object_meta meta;
	struct class_spec {
		GPtrArray *selectors; /* of struct selector */
		GPtrArray *config;    /* of struct device_config */
		char *extended_resource;
	} spec;
};

struct resource_claim_template {
	struct object_meta meta;
	struct template_spec {
		struct template_meta {
			GHashTable *labels;
			GHashTable *annotations;
			json_t *created; /* the null that generators write */
		} meta;
		struct resource_claim_spec spec;
	} spec;
};

struct allocated_device {
	char *request; /* "request" or "request/alternative" */
	char *driver;
	char *pool;
	char *device;
	GPtrArray *tolerations;
	bool admin_access;    /* it takes nothing from other claims */
	char *share_id;       /* NULL if it has the whole device */
	GHashTable *consumed; /* of a share: quantities, by the name of the capacity */
	char **binding_conditions;
	char **binding_failure_conditions;
};

/* Some of the CDI names in a driver's answer. */
struct prepared_device {
	char **requests; /* none means all */
	char **cdi_names;
	GHashTable *annotations;
	json_t *edits; /* a device plugin's answer, from which berth writes the spec */
};

/* One driver's share of an allocation. That it exists is the intent to prepare. */
struct preparation {
	char *driver;
	char *boot_id;      /* of the boot in which it was allocated, or last prepared */
	bool prepared;      /* in that boot, and so perhaps in use */
	GPtrArray *devices; /* of struct prepared_device */
};

/* See device/allocate/binding.h. */
struct binding {
	int64_t began_ms; /* wall time */
	bool done;
	char *failure;
};

struct allocation {
	char *node;              /* as it was called then */
	GPtrArray *results;      /* of struct allocated_device */
	GPtrArray *config;       /* of struct device_config */
	GHashTable *classes;     /* by request */
	GPtrArray *preparations; /* of struct preparation */
	struct binding *binding; /* NULL unless a result has binding conditions */
};

struct reservation {
	char *uid; /* of a workload in the claim's namespace */
	char *name;
};

/* It has an allocation exactly while it has reservations. */
struct resource_claim {
	struct object_meta meta;
	struct resource_claim_spec spec;
	bool generated; /* for one workload, and deleted after it */
	struct allocation *allocation;
	GPtrArray *reservations;
	json_t *device_status; /* as drivers reported it */
};

struct taint_rule {
	struct object_meta meta;
	struct taint_rule_spec {
		/* What it leaves empty matches anything. Without one, nothing matches. */
		struct taint_selector {
			char *driver;
			char *pool;
			char *device;
		} * selector;
		struct taint {
			char *key;
			char *value;
			char *effect;
			char *time_added;
		} taint;
	} spec;
};

extern const struct schema taint_schema, taint_rule_schema;
extern const struct schema toleration_schema, device_config_schema, resource_claim_spec_schema,
	class_spec_schema, template_spec_schema, allocated_device_schema, prepared_device_schema,
	preparation_schema, allocation_schema, reservation_schema, device_class_schema,
	resource_claim_template_schema, resource_claim_schema;

void allocation_free(struct allocation *allocation);
void resource_claim_free(struct resource_claim *claim);

/* These take NULL for the claim. */
const struct allocation *resource_claim_allocation(const struct resource_claim *claim);
struct reservation *resource_claim_reservation(const struct resource_claim *claim, const char *uid);

bool allocation_has_driver(const struct allocation *allocation, const char *driver);

/* Drivers name their pool after the node, so a device changes pool when the node is renamed. This
 * is the pool in which an allocated device may have reappeared, or NULL. */
const char *allocation_renamed_pool(const struct allocation *allocation,
				    const struct allocated_device *result, const char *node);

/* Whether `name`, a "request" or a "request/alternative", is covered by a list of such names. An
 * empty list covers everything. */
bool requests_cover(char *const *requests, const char *name);

/* The name of an attribute or a capacity with its domain, which is the driver's if it has none. */
char *name_with_domain(const char *driver, const char *name);

/* The DeviceClass that an extended resource stands for by its name alone, borrowed; or NULL. */
const char *implicit_class_of(const char *resource);

/* A device plugin is named for its resource, which has a slash; a DRA driver's name has none. */
bool driver_is_device_plugin(const char *driver);
