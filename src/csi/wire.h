/* Building and reading CSI's protobuf messages, for the client and for berth's own driver. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "proto/csi.pb-c.h"

/* Owns the parts of the messages that are built in it, until it is freed. */
struct wire;

struct wire *wire_new(void);
void wire_free(struct wire *wire);
typedef struct wire wire_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(wire_t, wire_free)

/* An empty message. */
void *wire_message(struct wire *wire, const ProtobufCMessageDescriptor *type);
/* A copy that lives as long as the wire. NULL gives "". */
char *wire_text(struct wire *wire, const char *text);
ProtobufCBinaryData wire_bytes(struct wire *wire, const char *text);
/* Room for a repeated field of `count` messages or strings. */
void *wire_list(struct wire *wire, size_t count);
/* A repeated field that holds only this item. */
void *wire_list_of(struct wire *wire, void *item, size_t *count);
/* A strmap as a map field, in the order of its keys. */
Csi__Pair **wire_pairs(struct wire *wire, GHashTable *map, size_t *count);
Csi__Topology *wire_topology(struct wire *wire, GHashTable *segments);

/* A map field as a strmap, of which the last of two equal keys wins. Refuses text that is not
 * UTF-8, and more than CSI_MAX_MAP_BYTES. `what` names the field in the message. */
bool wire_read_pairs(const char *what, Csi__Pair *const *pairs, size_t count, GHashTable **map,
		     GError **error);
