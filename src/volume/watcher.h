/* The volume watcher: the leader's side of every volume. It creates and deletes, attaches and
 * detaches, and reaps past claims. It works on a plugin's volumes only while this node leads that
 * plugin, looks at each of them once when it starts to, and after that only when one changes. */
#pragma once

#include "volume/controller.h"

struct volume_watcher;

struct volume_watcher *volume_watcher_new(struct catalog *catalog, struct registry *registry,
					  struct controllers *controllers);
void volume_watcher_stop(struct volume_watcher *watcher);
void volume_watcher_free(struct volume_watcher *watcher);

/* What the watcher is doing about a volume, completing "waiting for ..."; or NULL. */
char *volume_watcher_describe(const struct volume_watcher *watcher, const char *key);

/* How many volumes it holds any work or memory for. */
unsigned int volume_watcher_load(const struct volume_watcher *watcher);
