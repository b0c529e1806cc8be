/* Room for a device's nodes and mounts, made in this mount namespace only. A directory of the host
 * in which an entry must come or go is covered by a stand-in (see target_cover), so nothing is ever
 * created on the host. Covering may change the current directory. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct stand_ins;

struct stand_ins *stand_ins_new(void);
void stand_ins_free(struct stand_ins *stand_ins);

/* The nearest directory above an absolute path that exists, with no links in it. *name gets the
 * entry of that directory which leads to the path. */
char *path_find_anchor(const char *path, char **name);

bool stand_ins_cover(struct stand_ins *stand_ins, const char *directory, char *const *omitted,
		     GError **error);
/* Counts a tmpfs that was just mounted as a place where entries may be made. It stays writable. */
bool stand_ins_add_tmpfs(struct stand_ins *stand_ins, const char *directory, GError **error);
/* Afterwards the path does not exist, and creating it does not touch the host. */
bool stand_ins_make_room(struct stand_ins *stand_ins, const char *path, GError **error);

/* Makes them read-only. Or a GPU library would make the hidden nodes again, and what the command
 * wrote there would vanish without a word. */
bool stand_ins_seal(const struct stand_ins *stand_ins, GError **error);
