/* engines.json, in which berthd notes what it knows of the engines for its next start. The file may
 * be lost, so a failure to write it is only logged. */
#pragma once

#include <jansson.h>

#include "loop/daemon_context.h"

struct engine_memory;

/* What the file is to say now. The caller releases it. */
typedef json_t *engine_memory_fn(void *data);

struct engine_memory *engine_memory_new(const struct daemon_context *context,
					engine_memory_fn *contents, void *data);
/* Begins to write what is due. */
void engine_memory_stop(struct engine_memory *memory);
/* The loop must have settled. */
void engine_memory_free(struct engine_memory *memory);

/* NULL if there is no readable file. */
json_t *engine_memory_read(const struct engine_memory *memory);
/* Writes the file now, or straight after the write that is under way. */
void engine_memory_save(struct engine_memory *memory);
/* For changes that come in floods: first waits out a pause after the last write, which grows with
 * the file. */
void engine_memory_save_soon(struct engine_memory *memory);
