/* Kubernetes' rules for the metadata that a client may set. A message starts with the path of the
 * field at fault. No I/O. */
#pragma once

#include "object/json.h"

#define METADATA_MAX_ANNOTATION_BYTES (256 << 10)
#define METADATA_MAX_OWNERS 64

/* As a name in DNS: "a-b" for a label, "a-b.c" for a subdomain. */
bool is_dns_label(const char *text);
bool is_dns_subdomain(const char *text);
/* As the key of a label: "example.com/Some_Name" or "Some_Name". */
bool is_qualified_name(const char *text);
bool is_label_value(const char *text);

/* New metadata with the labels, annotations, finalizers, owners and generateName of `given`, if
 * they are not empty. What is as it was in `old`, which may be NULL, is not checked again. */
json_t *metadata_from_client(const json_t *given, const json_t *old, GError **error);
