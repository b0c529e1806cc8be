/* The rules for copying a volume and for giving its name to another. Pure. */
#pragma once

#include "catalog/snapshot.h"

/* What a driver can do for a volume that is in use. */
enum cut_ability {
	CUT_NONE,
	CUT_FILE_BY_FILE, /* its snapshots are archives of the live files */
	CUT_SNAPSHOT,
	CUT_CLONE, /* the built-in driver, whose clones show one instant */
};

/* `driver` is its name, or NULL. `controller` is NULL if it cannot be asked from here. */
enum cut_ability cut_ability_of(const struct volume *volume, const char *driver,
				const struct csi_info *controller);

/* Whether it could be mounted here for reading now, and has no writer and no reservation. */
bool volume_is_idle(const struct volume *volume, const char *node);

/* The name of something that is made for a holder: NAME-PURPOSE-xxxxxxxx. The caller frees it. */
char *temporary_name(const char *name, const char *purpose, const struct holder_ref *holder);

/* These complete the spec of a volume that is to be made under `name`. */

/* For a spec that inherits from `source`: keeps the new volume out of the source's directory. */
void spec_keep_apart(struct volume_spec *spec, const struct volume_spec *source, const char *name);
/* Fills an empty spec, to restore the snapshot in the volume's place. */
bool spec_for_revert(struct volume_spec *spec, const struct volume *volume,
		     const struct snapshot *snapshot, const char *name, GError **error);
/* Adds to what the user said the settings that a moved volume keeps. */
bool spec_for_move(struct volume_spec *spec, const struct volume *volume, bool same_plugin,
		   const char *name, GError **error);

/* These change the caller's copies of the records. */

/* Makes a volume that was being filled an ordinary one. */
void volume_finish(struct volume *volume);
/* Finishes `fresh` and gives it the name and the settings of `old`, which becomes `spare_name`. */
void volumes_switch(struct volume *fresh, struct volume *old, const char *spare_name);
