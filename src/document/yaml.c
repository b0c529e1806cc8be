/* YAML, from libyaml's events. libyaml leaves to us the types of scalars, aliases, merge keys,
 * repeated keys and every limit. Messages quote no value, since a file may hold secrets. */
#include <string.h>
#include <yaml.h>

#include "base/each.h"
#include "document/builder.h"
#include "document/document.h"
#include "document/scalar.h"

struct reader {
	struct builder *builder;
	const char *text;
	yaml_parser_t parser;
	yaml_event_t event;
	GTree *anchors; /* name to value, in this document */
	/* Keys and merged maps. They are not in the tree, but an anchor may point into them. */
	GPtrArray *asides;
	unsigned int aliases;
};

static struct value *read_value(struct reader *reader, unsigned int depth, GError **error);

static unsigned int event_line(const struct reader *reader)
{
	return reader->event.start_mark.line + 1;
}

#define reader_error(reader, error, ...)                                                           \
	builder_error((reader)->builder, event_line(reader), error, ERROR_INVALID, __VA_ARGS__)

static const char *line_start(const char *text, size_t line)
{
	for (const char *end; line > 0 && (end = strchr(text, '\n')); line--)
		text = end + 1;
	return text;
}

static bool fail_to_parse(const struct reader *reader, GError **error)
{
	const yaml_parser_t *parser = &reader->parser;
	unsigned int line = parser->problem_mark.line + 1;
	if (parser->error == YAML_READER_ERROR)
		for (size_t i = 0; i < parser->problem_offset && reader->text[i]; i++)
			line += reader->text[i] == '\n';

	const char *start = line_start(reader->text, line - 1);
	if (start[strspn(start, " ")] == '\t')
		return builder_error(reader->builder, line, error, ERROR_INVALID,
				     "this line is indented with a tab; YAML needs spaces");
	if (parser->context && parser->context_mark.line + 1 != line)
		return builder_error(reader->builder, line, error, ERROR_INVALID,
				     "malformed YAML: %s, %s that starts on line %zu",
				     parser->problem, parser->context,
				     parser->context_mark.line + 1);
	return builder_error(reader->builder, line, error, ERROR_INVALID, "malformed YAML: %s",
			     parser->problem ?: "out of memory");
}

static bool advance(struct reader *reader, GError **error)
{
	yaml_event_delete(&reader->event);
	return yaml_parser_parse(&reader->parser, &reader->event) || fail_to_parse(reader, error);
}

static bool check_tag(const struct reader *reader, const yaml_char_t *tag, GError **error)
{
	static const char *const known[] = {
		"!",           YAML_STR_TAG, YAML_INT_TAG, YAML_FLOAT_TAG,     YAML_BOOL_TAG,
		YAML_NULL_TAG, YAML_SEQ_TAG, YAML_MAP_TAG, YAML_TIMESTAMP_TAG, NULL,
	};
	if (!tag || g_strv_contains(known, (const char *)tag))
		return true;
	return reader_error(reader, error,
			    "YAML tags are not supported; quote a value that starts with \"!\"");
}

static bool is_unquoted(const yaml_event_t *event)
{
	return event->type == YAML_SCALAR_EVENT && !event->data.scalar.tag &&
	       event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
}

static struct value *read_scalar(struct reader *reader, unsigned int depth, GError **error)
{
	const yaml_event_t *event = &reader->event;
	const char *text = (const char *)event->data.scalar.value;
	const char *tag = (const char *)event->data.scalar.tag;
	if (!check_tag(reader, event->data.scalar.tag, error))
		return NULL;
	if (!g_utf8_validate_len(text, event->data.scalar.length, NULL))
		return reader_error(reader, error, "text cannot hold a NUL character");

	bool typed = is_unquoted(event) ||
		     (tag && !g_str_equal(tag, "!") && !g_str_equal(tag, YAML_STR_TAG));
	return builder_make(reader->builder, typed ? scalar_type(text) : VALUE_STRING, text,
			    event_line(reader), depth, error);
}

static struct value *read_alias(struct reader *reader, unsigned int depth, GError **error)
{
	const struct value *target =
		g_tree_lookup(reader->anchors, reader->event.data.alias.anchor);
	if (!target)
		return reader_error(reader, error,
				    "this alias names no anchor that ends before it; quote a value "
				    "that starts with \"*\"");
	if (++reader->aliases > DOCUMENT_MAX_ALIASES)
		return builder_error(reader->builder, event_line(reader), error, ERROR_TOO_LARGE,
				     "more than the limit of %d aliases", DOCUMENT_MAX_ALIASES);

	struct value *copy = builder_copy(reader->builder, target, depth, error);
	if (copy)
		copy->line = event_line(reader);
	return copy;
}

static bool read_items(struct reader *reader, struct value *list, unsigned int depth,
		       GError **error)
{
	while (advance(reader, error)) {
		if (reader->event.type == YAML_SEQUENCE_END_EVENT)
			return true;
		struct value *item = read_value(reader, depth + 1, error);
		if (!item)
			return false;
		builder_attach(reader->builder, list, NULL, item);
	}
	return false;
}

/* What the map already has wins. */
static bool merge_map(struct reader *reader, struct value *map, GTree *index,
		      const struct value *source, unsigned int depth, GError **error)
{
	if (source->type != VALUE_MAP)
		return builder_error(reader->builder, source->line, error, ERROR_INVALID,
				     "\"<<\" takes a map, or a list of maps");

	ARRAY_FOR_EACH(struct value, member, source->children) {
		if (g_tree_lookup(index, member->key))
			continue;
		struct value *copy = builder_copy(reader->builder, member, depth + 1, error);
		if (!copy)
			return false;
		builder_attach(reader->builder, map, member->key, copy);
		g_tree_insert(index, copy->key, copy);
	}
	return true;
}

static bool finish_map(struct reader *reader, struct value *map, const GPtrArray *merges,
		       unsigned int depth, GError **error)
{
	g_autoptr(GTree) index = builder_index_map(map, error);
	if (!index)
		return false;
	ARRAY_FOR_EACH(struct value, source, merges)
		if (!merge_map(reader, map, index, source, depth, error))
			return false;
	return true;
}

static const struct value *read_key(struct reader *reader, unsigned int depth, GError **error)
{
	struct value *key = read_value(reader, depth, error);
	if (!key)
		return NULL;
	g_ptr_array_add(reader->asides, key);
	if (key->type == VALUE_MAP)
		return builder_error(reader->builder, key->line, error, ERROR_INVALID,
				     "a key must be text; is this a template with \"{{ }}\" that "
				     "was not filled in?");
	if (!key->text)
		return builder_error(reader->builder, key->line, error, ERROR_INVALID,
				     "a key must be text");
	return key;
}

static bool read_member(struct reader *reader, struct value *map, GPtrArray *merges,
			unsigned int depth, GError **error)
{
	bool unquoted = is_unquoted(&reader->event);
	const struct value *key = read_key(reader, depth + 1, error);
	struct value *member =
		key && advance(reader, error) ? read_value(reader, depth + 1, error) : NULL;
	if (!member)
		return false;

	member->line = key->line;
	if (!unquoted || !g_str_equal(key->text, "<<")) {
		builder_attach(reader->builder, map, key->text, member);
		return true;
	}
	g_ptr_array_add(reader->asides, member);
	if (member->type == VALUE_LIST)
		g_ptr_array_extend(merges, member->children, NULL, NULL);
	else
		g_ptr_array_add(merges, member);
	return true;
}

static bool read_members(struct reader *reader, struct value *map, unsigned int depth,
			 GError **error)
{
	g_autoptr(GPtrArray) merges = g_ptr_array_new();
	while (advance(reader, error)) {
		if (reader->event.type == YAML_MAPPING_END_EVENT)
			return finish_map(reader, map, merges, depth, error);
		if (!read_member(reader, map, merges, depth, error))
			return false;
	}
	return false;
}

static struct value *read_collection(struct reader *reader, unsigned int depth, GError **error)
{
	const yaml_event_t *event = &reader->event;
	bool is_map = event->type == YAML_MAPPING_START_EVENT;
	if (!check_tag(reader,
		       is_map ? event->data.mapping_start.tag : event->data.sequence_start.tag,
		       error))
		return NULL;

	g_autoptr(Value) value = builder_make(reader->builder, is_map ? VALUE_MAP : VALUE_LIST,
					      NULL, event_line(reader), depth, error);
	if (!value || !(is_map ? read_members : read_items)(reader, value, depth, error))
		return NULL;
	return g_steal_pointer(&value);
}

static const yaml_char_t *event_anchor(const yaml_event_t *event)
{
	if (event->type == YAML_SCALAR_EVENT)
		return event->data.scalar.anchor;
	return event->type == YAML_MAPPING_START_EVENT ? event->data.mapping_start.anchor
						       : event->data.sequence_start.anchor;
}

/* Reads the value that starts at the current event, and stops on its last one. An anchor counts
 * from the end of its value, so nothing can contain itself. */
static struct value *read_value(struct reader *reader, unsigned int depth, GError **error)
{
	if (reader->event.type == YAML_ALIAS_EVENT)
		return read_alias(reader, depth, error);

	g_autofree char *anchor = g_strdup((const char *)event_anchor(&reader->event));
	struct value *value = reader->event.type == YAML_SCALAR_EVENT
				      ? read_scalar(reader, depth, error)
				      : read_collection(reader, depth, error);
	if (value && anchor)
		g_tree_replace(reader->anchors, g_steal_pointer(&anchor), value);
	return value;
}

static int compare_names(const void *a, const void *b, void *unused)
{
	return strcmp(a, b);
}

static bool read_document(struct reader *reader, GPtrArray *documents, GError **error)
{
	g_autoptr(GTree) anchors = g_tree_new_full(compare_names, NULL, g_free, NULL);
	reader->anchors = anchors;
	struct value *root = advance(reader, error) ? read_value(reader, 0, error) : NULL;
	reader->anchors = NULL;
	if (!root)
		return false;

	g_ptr_array_set_size(reader->asides, 0);
	if (root->type == VALUE_NULL)
		value_free(root);
	else
		g_ptr_array_add(documents, root);
	return true;
}

static bool read_stream(struct reader *reader, GPtrArray *documents, GError **error)
{
	while (advance(reader, error)) {
		if (reader->event.type == YAML_STREAM_END_EVENT)
			return true;
		if (reader->event.type == YAML_DOCUMENT_START_EVENT &&
		    !read_document(reader, documents, error))
			return false;
	}
	return false;
}

bool yaml_read(struct builder *builder, const char *text, GPtrArray *documents, GError **error)
{
	g_autoptr(GPtrArray) asides = g_ptr_array_new_with_free_func((GDestroyNotify)value_free);
	struct reader reader = {.builder = builder, .text = text, .asides = asides};
	if (!yaml_parser_initialize(&reader.parser))
		g_error("out of memory");
	yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, strlen(text));

	bool read = read_stream(&reader, documents, error);
	yaml_event_delete(&reader.event);
	yaml_parser_delete(&reader.parser);
	return read;
}
