/* What the three readers share: making values, within the limits of one file. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "document/value.h"

struct builder {
	char *file; /* a GRefString */
	size_t values;
	size_t text_bytes;
};

/* Each reader takes UTF-8 with "\n" line ends, and adds its documents to an array. */
typedef bool reader_fn(struct builder *builder, const char *text, GPtrArray *documents,
		       GError **error);
reader_fn yaml_read, json_read, hcl_read;

/* A new value `depth` levels below its document's root. It copies the text, which is NULL for a
 * list or a map. */
struct value *builder_make(struct builder *builder, enum value_type type, const char *text,
			   unsigned int line, unsigned int depth, GError **error);
/* A deep copy, without the key. */
struct value *builder_copy(struct builder *builder, const struct value *value, unsigned int depth,
			   GError **error);

/* Takes the child, and copies the key, which is NULL in a list. */
void builder_attach(struct builder *builder, struct value *parent, const char *key,
		    struct value *child);

/* The members of a map by key, for g_tree_unref. A key that is given twice is an error. */
GTree *builder_index_map(const struct value *map, GError **error);
bool builder_check_map(const struct value *map, GError **error);

/* Sets an error at a line of the file, and is worth NULL or false. */
#define builder_error(builder, line, error, kind, format, ...)                                     \
	error_set(error, kind, "%s:%u: " format, (builder)->file, line, ##__VA_ARGS__)

typedef struct value Value;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Value, value_free)
