/* Calls after which an engine changes its own records. Until its process has had time for that,
 * berth leaves the volume alone in engines of that kind. */
#pragma once

#include <sys/types.h>

#include "loop/loop.h"

struct pauses;

/* Runs as a pause ends. The volume may be NULL. */
typedef void pause_over_fn(bool podman, const char *volume, void *data);

struct pauses *pauses_new(struct loop *loop, pause_over_fn *over, void *data);
void pauses_free(struct pauses *pauses);

/* These enclose the call. The volume may be NULL. */
struct engine_pause *engine_pause_begin(struct pauses *pauses, bool podman, const char *volume,
					pid_t pid);
void engine_pause_end(struct engine_pause *pause);

bool pauses_cover(const struct pauses *pauses, bool podman, const char *volume);
/* Whether the call itself is still under way. */
bool pauses_have_call(const struct pauses *pauses, bool podman, const char *volume);
