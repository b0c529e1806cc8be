/* engines.json, in which berthd notes what it knows of the engines for its next start. The file may
 * be lost, so a write that fails is only logged, and repeated. */
#pragma once

#include <jansson.h>

#include "loop/daemon_context.h"

struct engine_memory;

/* What the file is to say now. The caller releases it. */
typedef json_t *engine_memory_fn(void *data);

/* `written` runs after each write. */
struct engine_memory *engine_memory_new(const struct daemon_context *context,
					engine_memory_fn *contents, loop_fn *written, void *data);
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
/* True once a write has ended, well or not, for all that was asked for up to that time on
 * g_get_monotonic_time. Cuts the pause short. */
bool engine_memory_flush(struct engine_memory *memory, int64_t since_us);
