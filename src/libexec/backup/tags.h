/* A backup's description, as the tags of restic's snapshot: `berth`, `volume=default/pgdata`,
 * `setting.size=1073741824` and so on. Tags can be listed at once, and suit an image too. Pure. */
#pragma once

#include "libexec/backup/order.h"

char **backup_to_tags(const struct backup *backup);

/* From what `restic snapshots --json` prints, which anyone with the password may have written:
 * berth's backups among them, as an array that frees them. Each has all of its strings. They are
 * ordered by volume, and then from the oldest. One that is disowned is left out. */
GPtrArray *backups_read(const json_t *snapshots);

/* A server may let nothing be removed or changed. So a backup that lacks files is disowned by a
 * further snapshot, a notice, which has these tags. `id` may be restic's short one. */
char **notice_tags(const char *id, const char *schedule_uid);
/* Appends the IDs of the notices, and of the backups that they disown. The schedule may be NULL,
 * for all. */
void notices_read(const json_t *snapshots, const char *schedule_uid, char ***notices,
		  char ***disowned);
