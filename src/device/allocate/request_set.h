/* What some claims need between them, put to the inventory as it is now. It stands between claims
 * and the allocator, and lives for one turn of the loop. No I/O. */
#pragma once

#include "device/inventory/inventory.h"

/* What the name of a class stands for: one of the two. */
struct class_meaning {
	const struct device_class *class;
	const char *driver;
};

typedef bool class_lookup_fn(const char *name, struct class_meaning *meaning, void *data,
			     GError **error);

/* A choice in which a device plugin could have a say. */
struct question {
	char *driver;
	char **available;
	guint count;
};

struct request_set;

struct request_set *request_set_new(struct inventory *inventory, class_lookup_fn *lookup,
				    void *data);
void request_set_free(struct request_set *request_set);

/* Borrows the spec. Fails for an unknown class, or a selector that cannot be evaluated. */
bool request_set_add(struct request_set *request_set, const struct resource_claim_spec *spec,
		     GError **error);

/* Looks among the devices that can be had now. `preferred` is a strmap from
 * request_set_preference_key to anything. */
enum verdict request_set_solve(struct request_set *request_set, GHashTable *preferred);
char *request_set_preference_key(const char *driver, const char *device);

/* After a success. The index counts the calls of request_set_add. */
struct allocation *request_set_allocation(const struct request_set *request_set, guint index,
					  const char *boot_id);
/* Of struct question, for the drivers that `has_preference` accepts. It gets the set's data. */
GPtrArray *request_set_questions(const struct request_set *request_set,
				 bool (*has_preference)(const char *driver, void *data));

/* After a failure, in this order. The text completes "waiting for ...". *away is set to a driver
 * whose absence is to blame, borrowed, or to NULL. */
char *request_set_explain(const struct request_set *request_set, const char **away);
/* If there would be an answer once enough is released, holds its devices back from later
 * requests, so that small ones cannot starve a large one. */
enum verdict request_set_hold_back(struct request_set *request_set);
