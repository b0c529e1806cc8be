/* A record is written and read whole, but one with a long list, such as a volume with its claims,
 * differs from the last in an item or two. So the items of a shared schema keep the text that they
 * were read from. Writing copies that text, and reading recognises it and shares the item. Only
 * what is new goes through the JSON library. */
#include "store/record.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"

/* Removes the advisory fields that are later than `format`, and returns the format of the rest. */
static unsigned int fit_to_format(const struct schema *schema, json_t *fields, unsigned int format)
{
	unsigned int needed = 1;
	for (const struct field *field = schema->fields; field->name; field++) {
		json_t *value = json_object_get(fields, field->name);
		if (!value)
			continue;
		if (field->advisory && field->since > format) {
			json_object_del(fields, field->name);
			continue;
		}

		bool is_list = field->type == FIELD_TYPE_LIST;
		size_t children = is_list ? json_array_size(value) : field->schema != NULL;
		needed = MAX(needed, field->since);
		for (size_t i = 0; i < children; i++) {
			unsigned int inner = fit_to_format(
				field->schema, is_list ? json_array_get(value, i) : value, format);
			needed = MAX(needed, inner);
		}
	}
	return needed;
}

/* The first list of shared items among a record's own fields, or NULL. */
static const struct field *long_list_field(const struct schema *schema)
{
	for (const struct field *field = schema->fields; field->name; field++)
		if (field->type == FIELD_TYPE_LIST && field->schema->shared)
			return field;
	return NULL;
}

static GPtrArray *long_list(const struct field *field, const void *record)
{
	return field && record ? G_STRUCT_MEMBER(GPtrArray *, record, field->offset) : NULL;
}

/*
 * Encoding
 */

/* Catches an item that was changed without schema_list_edit, whose change would not be stored. */
static void check_text_is_current(const struct schema *schema, const void *item)
{
#ifdef BERTH_TEST_HOOKS
	json_auto_t *json = json_loads(schema_item_text(item)->text, 0, NULL);
	void *stored = schema_decode(schema, json, NULL);
	g_assert(schema_equal(schema, stored, item));
	schema_free(schema, stored);
#endif
}

/* Appends the item, and returns the format that it needs. */
static unsigned int print_item(GString *text, const struct schema *schema, const void *item,
			       unsigned int format)
{
	const struct item_text *stored = schema_item_text(item);
	if (stored->text && stored->format <= format) {
		check_text_is_current(schema, item);
		g_string_append_len(text, stored->text, stored->size_bytes);
		return stored->format;
	}

	json_auto_t *json = schema_encode(schema, item);
	unsigned int needed = fit_to_format(schema, json, format);
	g_autofree char *printed = json_print(json);
	g_string_append(text, printed);
	return needed;
}

/* Appends the record's fields, with its long list last, and returns the format that they need. */
static unsigned int print_fields(GString *text, const struct schema *schema, const void *record,
				 unsigned int format)
{
	const struct field *field = long_list_field(schema);
	const GPtrArray *items = long_list(field, record);
	g_autofree void *rest = g_memdup2(record, schema->size_bytes);
	if (items)
		G_STRUCT_MEMBER(GPtrArray *, rest, field->offset) = NULL;
	json_auto_t *json = schema_encode(schema, rest);
	unsigned int needed = fit_to_format(schema, json, format);
	g_autofree char *printed = json_print(json);
	g_string_append(text, printed);
	if (schema_list_length(items) == 0)
		return needed;

	g_assert(!field->required && !field->since);
	g_string_truncate(text, text->len - strlen("}"));
	g_string_append_printf(text, "%s\"%s\":", json_object_size(json) ? "," : "", field->name);
	ARRAY_FOR_EACH_AT(const void, item, index, items) {
		g_string_append_c(text, index == 0 ? '[' : ',');
		unsigned int item_format = print_item(text, field->schema, item, format);
		needed = MAX(needed, item_format);
	}
	g_string_append(text, "]}");
	return needed;
}

char *record_encode(const struct table_spec *spec, const void *record, unsigned int format,
		    GError **error)
{
	g_autoptr(GString) text = g_string_new(NULL);
	unsigned int version = print_fields(text, spec->schema, record, format);
	version = MAX(version, spec->version);
	if (version > format)
		return error_set(
			error, ERROR_UNSUPPORTED,
			"this needs format %u of the catalog, and the cluster is on format %u",
			version, format);

	g_autofree char *start = g_strdup_printf("{\"version\":%u,\"record\":", version);
	g_string_append_c(g_string_prepend(text, start), '}');
	return g_string_free(g_steal_pointer(&text), false);
}

enum store_privacy record_privacy(const struct table_spec *spec, const void *record)
{
	return record && spec->holds_secret && spec->holds_secret(record) ? STORE_SECRET
									  : spec->privacy;
}

/*
 * Decoding
 */

/* Not json_parse: its limit on depth is for input, and a record wraps what was input. */
static json_t *parse(const char *text)
{
	return json_loads(text, JSON_REJECT_DUPLICATES, NULL);
}

static void *decode_json(const struct table_spec *spec, const json_t *json, GError **error)
{
	json_int_t version = json_integer_value(json_object_get(json, "version"));
	if (version > STORE_FORMAT)
		return error_set(error, ERROR_CORRUPT,
				 "is from a newer release of berth (it has version "
				 "%" JSON_INTEGER_FORMAT ", and this release reads up to %d)",
				 version, STORE_FORMAT);

	const json_t *fields = json_object_get(json, "record");
	if (version < 1 || !json_is_object(fields))
		return error_set(error, ERROR_CORRUPT, "is damaged (it is not a versioned record)");

	g_autoptr(GError) cause = NULL;
	void *record = schema_decode(spec->schema, fields, &cause);
	if (!record)
		return error_set(error, ERROR_CORRUPT, "is damaged (%s)", cause->message);
	return record;
}

/* Reads the items of one list. They keep their order from one version to the next. */
struct item_reader {
	const struct schema *schema;
	const char *at;
	const char *end;
	const GPtrArray *earlier;
	guint next_earlier;
};

static void *recognise_item(struct item_reader *reader)
{
	for (guint i = reader->next_earlier; i < schema_list_length(reader->earlier); i++) {
		const struct item_text *stored = schema_item_text(reader->earlier->pdata[i]);
		if (stored->text && stored->size_bytes <= reader->end - reader->at &&
		    memcmp(reader->at, stored->text, stored->size_bytes) == 0) {
			reader->next_earlier = i + 1;
			return schema_item_share(reader->earlier->pdata[i]);
		}
	}
	return NULL;
}

static void *parse_item(const struct item_reader *reader)
{
	json_error_t stop;
	json_auto_t *json = json_loadb(reader->at, reader->end - reader->at,
				       JSON_REJECT_DUPLICATES | JSON_DISABLE_EOF_CHECK, &stop);
	void *item = json ? schema_decode(reader->schema, json, NULL) : NULL;
	if (item)
		*schema_item_text(item) =
			(struct item_text){g_strndup(reader->at, stop.position), stop.position,
					   fit_to_format(reader->schema, json, STORE_FORMAT)};
	return item;
}

/* Starts at the list's opening bracket, and stops at its closing one. */
static bool read_items(struct item_reader *reader, GPtrArray *items)
{
	do {
		reader->at++;
		void *item = recognise_item(reader) ?: parse_item(reader);
		if (!item)
			return false;
		g_ptr_array_add(items, item);
		reader->at += schema_item_text(item)->size_bytes;
	} while (*reader->at == ',');
	return *reader->at == ']';
}

/* Decodes the long list and the rest apart. NULL if the text has no such list as berth writes it,
 * or anything is wrong with it. */
static void *decode_apart(const struct table_spec *spec, const struct field *field,
			  const char *text, const void *earlier)
{
	g_autofree char *opening = g_strconcat("\"", field->name, "\":[", NULL);
	const char *found = strstr(text, opening);
	if (!found)
		return NULL;

	const char *inside = found + strlen(opening);
	struct item_reader reader = {field->schema, inside - 1, inside + strlen(inside),
				     long_list(field, earlier)};
	GPtrArray *items = g_ptr_array_sized_new(schema_list_length(reader.earlier) + 1);
	void *record = NULL;
	if (read_items(&reader, items)) {
		/* What was found may be a list of that name deeper down. If the record's own list
		 * holds the number that is put in place of the items, it is not. */
		int mark = inside - text;
		g_autofree char *rest = g_strdup_printf("%.*s%d%s", mark, text, mark, reader.at);
		json_auto_t *json = parse(rest);
		json_t *fields = json_object_get(json, "record");
		if (json_integer_value(json_array_get(json_object_get(fields, field->name), 0)) ==
			    mark &&
		    json_object_del(fields, field->name) == 0)
			record = decode_json(spec, json, NULL);
	}
	if (record) {
		G_STRUCT_MEMBER(GPtrArray *, record, field->offset) = items;
		return record;
	}
	ARRAY_FOR_EACH(void, item, items)
		schema_free(field->schema, item);
	g_ptr_array_unref(items);
	return NULL;
}

void *record_decode_after(const struct table_spec *spec, const char *text, const void *earlier,
			  GError **error)
{
	const struct field *field = long_list_field(spec->schema);
	void *record = field ? decode_apart(spec, field, text, earlier) : NULL;
	if (record)
		return record;

	json_auto_t *json = parse(text);
	return decode_json(spec, json, error);
}

void *record_decode(const struct table_spec *spec, const char *text, GError **error)
{
	return record_decode_after(spec, text, NULL, error);
}
