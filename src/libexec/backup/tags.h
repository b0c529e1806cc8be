/* A backup's description, as the tags of restic's snapshot: `berth`, `volume=default/pgdata`,
 * `setting.size=1073741824` and so on. Tags can be listed at once, and suit an image too. Pure. */
#pragma once

#include "libexec/backup/order.h"

char **backup_to_tags(const struct backup *backup);

/* From what `restic snapshots --json` prints, which anyone with the password may have written:
 * berth's backups among them, as an array that frees them. Each has all of its strings. They are
 * ordered by volume, and then from the oldest. */
GPtrArray *backups_read(const json_t *snapshots);
