/* The CDI directories, used from the loop. The work is done on workers. Each call copies its
 * arguments, and its done runs exactly once, from a later turn, with a borrowed error or NULL. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "loop/loop.h"

#define DEVICES_VARIABLE "BERTH_CDI_DEVICES"

struct specs;

/* A spec of berth's own, with one device. */
struct own_spec {
	char *kind;
	char *device;
	char *path;
};

typedef void specs_done_fn(const GError *error, void *data);

/* `root` is berth's, which a driver in a pod knows as kubelet's directory. */
struct specs *specs_new(struct loop *loop, const char *directory, const char *root);
void specs_free(struct specs *specs);

/* The one that stands for all the devices of a workload. The path depends on the UID alone. */
struct own_spec *specs_alias(const struct specs *specs, const char *namespace, const char *workload,
			     const char *uid);
/* The one that holds a device plugin's answer for a claim. */
struct own_spec *specs_answer(const struct specs *specs, const char *driver,
			      const char *resource_claim_uid);
void own_spec_free(struct own_spec *spec);
/* "kind=device" */
char *own_spec_name(const struct own_spec *spec);

/* A list of what other drivers have given to claims. `add` takes the CDI names, or NULL. */
GPtrArray *rivals_new(void);
void rivals_add(GPtrArray *rivals, const char *driver, const char *resource_claim, char **names);

/* ERROR_NOT_FOUND lists the names that resolve to nothing, and ERROR_REFUSED says that a rival has
 * one of their GPUs. It takes the rivals, which may be NULL. */
void specs_verify(struct specs *specs, char *const *names, GPtrArray *rivals, specs_done_fn *done,
		  void *data);

/* These take the spec. */
/* With a copy of all that the names resolve to, and with the names in DEVICES_VARIABLE. The host's
 * paths in kubelet's directory become those under the root. */
void specs_write_alias(struct specs *specs, struct own_spec *spec, char *const *names,
		       specs_done_fn *done, void *data);
void specs_write_edits(struct specs *specs, struct own_spec *spec, const json_t *edits,
		       specs_done_fn *done, void *data);
void specs_remove(struct specs *specs, struct own_spec *spec, specs_done_fn *done, void *data);
