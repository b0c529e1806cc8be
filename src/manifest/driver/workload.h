/* Questions about a DaemonSet, a Deployment or a StatefulSet, and about its containers. These read
 * the document unchecked, so whatever is missing or has another shape counts as absent. */
#pragma once

#include "base/each.h"
#include "manifest/object.h"

#define KUBELET_DIR "/var/lib/kubelet"

/* VALUE_FOR_EACH(volume, spec, "volumes"): the children of what is at a path. */
#define VALUE_FOR_EACH(item, parent, path)                                                         \
	ARRAY_FOR_EACH(const struct value, item, children_at(parent, path))
const GPtrArray *children_at(const struct value *parent, const char *path);
bool is_true_at(const struct value *parent, const char *path);
/* Whether the list at the path has this text. */
bool is_listed_at(const struct value *parent, const char *path, const char *text);

/* Whether it is a Kubernetes object of this kind, in this API group. */
bool object_is(const struct manifest_object *object, const char *group, const char *kind);
/* Whether Helm makes it only to test, roll back or uninstall a release. */
bool is_helm_errand(const struct value *source);

/* The spec of its pods, or NULL if the object is no such workload. */
const struct value *workload_pod_spec(const struct manifest_object *object);
/* Why Kubernetes would run none of its pods on a host like this one, or NULL. */
const char *workload_exclusion(const struct manifest_object *workload);
/* How many labels it asks of a node, beside the system and the architecture. */
unsigned int pod_count_selectors(const struct value *spec);
/* The containers that keep running, which include init containers that restart. */
GPtrArray *pod_containers(const struct value *spec);
const struct value *pod_volume(const struct value *spec, const char *name);

/* In canonical form, with KUBELET_DIR for the directory that a distribution gives its kubelet.
 * NULL if the volume is no hostPath. */
char *volume_host_path(const struct value *volume);
/* What follows `directory` in `path`, which is "" for the directory itself, or NULL. */
const char *path_below(const char *path, const char *directory);

/* The text with those variables expanded whose values the manifest spells out, or takes from one of
 * `fields`: a strmap with keys such as "metadata.name". To kubelet an empty one is missing here, so
 * it stays as it is too. */
char *container_expand_sub_path(const struct value *container, const char *text,
				GHashTable *fields);
/* Its command and arguments, with the variables that the manifest spells out, and then the words of
 * a shell's script. */
char **container_words(const struct value *container);
/* The value of such a variable, or NULL. */
char *container_variable(const struct value *container, const char *name);
/* The words, and the values of those variables. */
char **container_texts(const struct value *container);
/* The last value given as -NAME or --NAME, with "=" or as the next word, or NULL. */
char *container_flag(const struct value *container, const char *name);
/* The same for a switch, which is true if it stands alone. */
bool container_switch(const struct value *container, const char *name);
/* The image without its tag and digest. */
char *container_repository(const struct value *container);
/* Its mount of exactly this path of the host, or NULL. */
const struct value *container_host_mount(const struct value *spec, const struct value *container,
					 const char *host_path);
bool container_shares_mounts(const struct value *container);
