/* Binding conditions. A device that has them must be made ready, for instance attached to the host,
 * by a controller of its driver. That controller watches claims, and reports in their
 * status.devices. No driver is asked to prepare until every condition is true. If a failure
 * condition comes true first, or the time runs out, the claim is given back and allocated anew.
 *
 * Either outcome is stored with the allocation and stands, whatever is reported later. No I/O. */
#pragma once

#include "device/objects.h"

#define BINDING_TIMEOUT_MS (10 * 60 * 1000)

enum binding_state {
	BINDING_DONE, /* also if there are no conditions */
	BINDING_PENDING,
	BINDING_FAILED,
};

/* For a new allocation. Times are wall times. */
void binding_begin(struct allocation *allocation, int64_t now_ms);
/* Takes in the claim's device_status, which has just changed. */
void binding_note_status(struct resource_claim *claim);

/* The claim may be NULL, or have no allocation. */
enum binding_state binding_state(const struct resource_claim *claim, int64_t now_ms);
/* For one that is pending. */
int64_t binding_time_left_ms(const struct resource_claim *claim, int64_t now_ms);
/* Completes "waiting for ..." if it is pending, and otherwise says why it failed. */
char *binding_describe(const struct resource_claim *claim, int64_t now_ms);
