#include "device/allocate/selector_view.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "device/cel/semver.h"
#include "device/cel/value.h"
#include "device/objects.h"

bool amount_read(const json_t *json, quantity_t *quantity)
{
	char number[G_ASCII_DTOSTR_BUF_SIZE];
	if (json_is_real(json))
		return quantity_parse(
			g_ascii_formatd(number, sizeof(number), "%.15g", json_real_value(json)),
			quantity);
	*quantity = (quantity_t)json_integer_value(json) * QUANTITY_ONE;
	return json_is_string(json) ? quantity_parse(json_string_value(json), quantity)
				    : json_is_integer(json);
}

/* `type` is the member of a DeviceAttribute that it came from, such as "int" or "versions". */
static const struct cel_value *scalar_of(struct cel_arena *arena, const char *type,
					 const json_t *json)
{
	const char *text = json_string_value(json);
	if (json_is_integer(json))
		return cel_int(arena, json_integer_value(json));
	if (json_is_boolean(json))
		return cel_bool(json_is_true(json));
	if (text && g_str_has_prefix(type, "version"))
		return semver_is_valid(text) ? cel_text(arena, CEL_SEMVER, text) : NULL;
	return text ? cel_text(arena, CEL_STRING, text) : NULL;
}

static const struct cel_value *list_of(struct cel_arena *arena, const char *type,
				       const json_t *json)
{
	if (json_array_size(json) > ATTRIBUTE_MAX_VALUES)
		return NULL;
	struct cel_value *list = cel_collection(arena, CEL_LIST);
	for (size_t i = 0; i < json_array_size(json); i++) {
		const struct cel_value *item = scalar_of(arena, type, json_array_get(json, i));
		if (!item)
			return NULL;
		cel_list_add(list, item);
	}
	return list;
}

static const struct cel_value *attribute_of(struct cel_arena *arena, json_t *attribute)
{
	const char *type;
	json_t *json;
	json_object_foreach(attribute, type, json)
		if (!json_is_null(json))
			return (json_is_array(json) ? list_of : scalar_of)(arena, type, json);
	return NULL;
}

static const struct cel_value *capacity_of(struct cel_arena *arena, json_t *capacity)
{
	const json_t *json = json_object_get(capacity, "value");
	quantity_t quantity;
	struct quantity_form form = {.is_long = json_is_real(json)};
	if (!amount_read(json, &quantity))
		return NULL;
	if (json_is_string(json))
		quantity_parse_form(json_string_value(json), &quantity, &form);
	return cel_quantity(arena, quantity, form);
}

static char *identity_of(const struct cel_value *value)
{
	if (value->type & (CEL_STRING | CEL_SEMVER))
		return g_strdup_printf("%d %s", value->type, value->text);
	return g_strdup_printf("%d %" G_GINT64_FORMAT, value->type,
			       value->type == CEL_INT ? value->integer : value->boolean);
}

static void add_identities(GHashTable **identities, const char *name, const struct cel_value *value)
{
	char **all = NULL;
	guint count = value->items ? value->items->len : 1;
	for (guint i = 0; i < count; i++) {
		g_autofree char *one = identity_of(value->items ? value->items->pdata[i] : value);
		if (!strv_contains(all, one))
			strv_append(&all, one);
	}
	if (!*identities)
		*identities = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						    (GDestroyNotify)g_strfreev);
	g_hash_table_insert(*identities, g_strdup(name), all);
}

static void set(struct cel_arena *arena, struct cel_value *map, const char *key,
		const struct cel_value *value)
{
	cel_map_add(map, cel_text(arena, CEL_STRING, key), value);
}

static struct cel_value *domain_of(struct cel_arena *arena, struct cel_value *domains,
				   const char *name)
{
	int64_t budget = INT64_MAX;
	struct cel_value *domain = (struct cel_value *)cel_map_find(
		domains, &(struct cel_value){CEL_STRING, .text = name}, &budget);
	if (!domain) {
		domain = cel_collection(arena, CEL_MAP);
		set(arena, domains, name, domain);
	}
	return domain;
}

/* Attributes or, without `identities`, capacities. A name with no domain is in the driver's. */
static const struct cel_value *by_domain(struct cel_arena *arena, const char *driver,
					 json_t *members, GHashTable **identities)
{
	struct cel_value *domains = cel_collection(arena, CEL_MAP);
	domains->fallback = cel_collection(arena, CEL_MAP);
	const char *key;
	json_t *json;
	json_object_foreach(members, key, json) {
		const struct cel_value *value =
			(identities ? attribute_of : capacity_of)(arena, json);
		if (!value)
			continue;
		g_autofree char *name = name_with_domain(driver, key);
		if (identities)
			add_identities(identities, name, value);
		char *slash = strrchr(name, '/');
		*slash = '\0';
		set(arena, domain_of(arena, domains, name), slash + 1, value);
	}
	return domains;
}

const struct cel_value *selector_view_new(struct cel_arena *arena, const char *driver,
					  const json_t *device, GHashTable **attributes)
{
	struct cel_value *view = cel_collection(arena, CEL_MAP);
	set(arena, view, "driver", cel_text(arena, CEL_STRING, driver));
	set(arena, view, "attributes",
	    by_domain(arena, driver, json_object_get(device, "attributes"), attributes));
	set(arena, view, "capacity",
	    by_domain(arena, driver, json_object_get(device, "capacity"), NULL));
	set(arena, view, "allowMultipleAllocations",
	    cel_bool(json_is_true(json_object_get(device, "allowMultipleAllocations"))));
	return view;
}
