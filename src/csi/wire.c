#include "csi/wire.h"

#include <string.h>

#include "base/error.h"
#include "base/strmap.h"
#include "csi/call.h"

struct wire {
	GPtrArray *parts;
};

struct wire *wire_new(void)
{
	struct wire *wire = g_new(struct wire, 1);
	wire->parts = g_ptr_array_new_with_free_func(g_free);
	return wire;
}

void wire_free(struct wire *wire)
{
	if (wire)
		g_ptr_array_unref(wire->parts);
	g_free(wire);
}

static void *keep(struct wire *wire, void *part)
{
	g_ptr_array_add(wire->parts, part);
	return part;
}

void *wire_message(struct wire *wire, const ProtobufCMessageDescriptor *type)
{
	void *message = keep(wire, g_malloc(type->sizeof_message));
	protobuf_c_message_init(type, message);
	return message;
}

char *wire_text(struct wire *wire, const char *text)
{
	return keep(wire, g_strdup(text ?: ""));
}

ProtobufCBinaryData wire_bytes(struct wire *wire, const char *text)
{
	char *copy = wire_text(wire, text);
	return (ProtobufCBinaryData){strlen(copy), (uint8_t *)copy};
}

void *wire_list(struct wire *wire, size_t count)
{
	return keep(wire, g_new0(void *, count));
}

void *wire_list_of(struct wire *wire, void *item, size_t *count)
{
	void **list = wire_list(wire, 1);
	list[0] = item;
	*count = 1;
	return list;
}

Csi__Pair **wire_pairs(struct wire *wire, GHashTable *map, size_t *count)
{
	g_autofree const char **keys = strmap_keys(map);
	*count = strmap_size(map);
	Csi__Pair **pairs = wire_list(wire, *count);
	for (size_t i = 0; i < *count; i++) {
		pairs[i] = wire_message(wire, &csi__pair__descriptor);
		pairs[i]->key = wire_text(wire, keys[i]);
		pairs[i]->value = wire_text(wire, strmap_get(map, keys[i]));
	}
	return pairs;
}

Csi__Topology *wire_topology(struct wire *wire, GHashTable *segments)
{
	Csi__Topology *topology = wire_message(wire, &csi__topology__descriptor);
	topology->segments = wire_pairs(wire, segments, &topology->n_segments);
	return topology;
}

bool wire_read_pairs(const char *what, Csi__Pair *const *pairs, size_t count, GHashTable **map,
		     GError **error)
{
	size_t size_bytes = 0;
	for (size_t i = 0; i < count; i++) {
		/* One byte more, so that empty entries count too. */
		size_bytes += strlen(pairs[i]->key) + strlen(pairs[i]->value) + 1;
		if (size_bytes > CSI_MAX_MAP_BYTES)
			return error_set(error, ERROR_TOO_LARGE,
					 "%s is larger than the limit of %d bytes", what,
					 CSI_MAX_MAP_BYTES);
		if (!g_utf8_validate(pairs[i]->key, -1, NULL) ||
		    !g_utf8_validate(pairs[i]->value, -1, NULL))
			return error_set(error, ERROR_INVALID, "%s is not valid UTF-8", what);
		strmap_set(map, pairs[i]->key, pairs[i]->value);
	}
	return true;
}
