/* What a container takes from secrets and config maps: a JSON object from each pod_reference_id to
 * the keys and values that it uses.
 *
 * A container keeps those of its first start, in its instance directory. New values come with a new
 * pod, so that the old one can come back as it was if they do not work. */
#pragma once

#include "supervisor/state.h"

/* As they are in the catalog now. The error names what is missing, with its keys. */
json_t *inputs_read(const struct supervisor *supervisor, const struct process_spec *spec,
		    GError **error);
/* Those that it keeps, or NULL before its first start. */
json_t *inputs_load(const struct process *process);
bool inputs_store(const struct process *process, const json_t *inputs, GError **error);

/* The IDs of the group's pods that run on values which have since changed, or NULL. Unless
 * `even_tried`, those are left out whose replacement has failed with the present values. */
char **inputs_find_stale_pods(struct supervisor *supervisor, const char *name, bool even_tried);
/* Notes, in each process that is being replaced, that the present values have been tried. */
void inputs_note_tried(const struct supervisor *supervisor, const struct deployment *deployment);
/* Drops those notes where the values have changed since, so that they are tried if they return. */
void inputs_forget_tried(const struct supervisor *supervisor);
