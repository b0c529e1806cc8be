/* Serves the objects that are in node state (object/objects.h). */
#pragma once

#include "object/served/resource.h"

void collection_serve(struct collection *collection, struct resources *resources);
