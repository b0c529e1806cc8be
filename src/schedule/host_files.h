/* What a host keeps about schedules under its root, where no other host can write.
 *
 * The catalog is shared, and a command in it would let any host, or etcd, run anything on all the
 * others. So in a cluster a host runs a schedule's commands only if it was itself given them. */
#pragma once

#include "catalog/catalog.h"
#include "catalog/schedule.h"

bool host_allow_commands(const struct catalog *catalog, const struct schedule *schedule,
			 GError **error);
bool host_check_commands(const struct catalog *catalog, const struct schedule *schedule,
			 GError **error);

/* For struct order. The caller frees it. */
char *host_owed_file(const struct schedule *schedule);
/* Those of them that hold a command. */
char **host_list_owed_files(const char *root);

/* For a schedule that has been deleted. A command that is owed stays. */
void host_forget_schedule(const char *root, const struct schedule *schedule);
