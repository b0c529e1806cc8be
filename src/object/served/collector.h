/* Deletes the stored objects whose owners have all gone, and those of a definition that is being
 * deleted; and sees to the finalizers by which a deletion waits for that or prevents it. */
#pragma once

#include "object/served/stored.h"

struct collector;

struct collector *collector_new(struct resources *resources, struct stored_objects *stored);
void collector_stop(struct collector *collector);
void collector_free(struct collector *collector);
