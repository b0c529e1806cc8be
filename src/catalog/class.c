#include "catalog/class.h"

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "catalog/class_plan.h"
#include "os/clock.h"

struct table *class_table(const struct catalog *catalog, enum class_kind kind)
{
	if (kind == CLASS_ATTRIBUTES)
		return catalog->attributes_classes;
	return kind == CLASS_STORAGE ? catalog->storage_classes : catalog->snapshot_classes;
}

const struct class *class_find(const struct catalog *catalog, enum class_kind kind,
			       const char *name, GError **error)
{
	const struct class *class = table_get(class_table(catalog, kind), name);
	if (class || !error)
		return class;

	g_autofree const char **names = table_keys(class_table(catalog, kind), NULL);
	const char *nearest = text_nearest(name, names);
	if (nearest)
		return error_set(error, ERROR_NOT_FOUND,
				 "there is no %s \"%s\"; did you mean \"%s\"?", class_nouns[kind],
				 name, nearest);
	return error_set(error, ERROR_NOT_FOUND, "there is no %s \"%s\"", class_nouns[kind], name);
}

struct default_classes {
	struct table *classes;
	GHashTable *names; /* from a plugin, or "" for any, to the name of its default class */
	struct subscription *subscription;
};

/* The class that became a default last counts. Of two that did at once, the first by name. */
static void note_default(const char *name, const void *record, void *data)
{
	struct default_classes *defaults = data;
	const struct class *class = record;
	if (class->default_since_ms <= 0)
		return;

	const char *scopes[] = {"", class->plugin, NULL};
	STRV_FOR_EACH(scope, scopes) {
		const char *rival_name = g_hash_table_lookup(defaults->names, scope);
		const struct class *rival =
			rival_name ? table_get(defaults->classes, rival_name) : NULL;
		if (!rival || class->default_since_ms > rival->default_since_ms ||
		    (class->default_since_ms == rival->default_since_ms &&
		     g_strcmp0(name, rival_name) < 0))
			g_hash_table_insert(defaults->names, g_strdup(scope), g_strdup(name));
	}
}

static void on_class(const char *name, const void *detail, void *data)
{
	struct default_classes *defaults = data;
	const struct table_change *change = detail;
	const struct class *before = change->before;
	if (before && before->default_since_ms > 0) {
		g_hash_table_remove_all(defaults->names);
		table_each(defaults->classes, note_default, defaults);
	} else if (change->after) {
		note_default(name, change->after, defaults);
	}
}

struct default_classes *default_classes_new(struct table *classes)
{
	struct default_classes *defaults = g_new(struct default_classes, 1);
	*defaults = (struct default_classes){
		.classes = classes,
		.names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
		.subscription = table_subscribe(classes, on_class, defaults),
	};
	table_each(classes, note_default, defaults);
	return defaults;
}

void default_classes_free(struct default_classes *defaults)
{
	subscription_free(defaults->subscription);
	g_hash_table_unref(defaults->names);
	g_free(defaults);
}

const char *class_default(const struct catalog *catalog, enum class_kind kind, const char *plugin)
{
	return g_hash_table_lookup(catalog->default_classes[kind]->names, plugin ?: "");
}

struct class_put {
	struct catalog *catalog;
	enum class_kind kind;
	char *name;
	struct class *class;
	enum spec_scope scope;
	bool sent;
};

static void class_put_free(void *data)
{
	struct class_put *put = data;
	schema_free(&class_schema, put->class);
	g_free(put->name);
	g_free(put);
}

/* What is to be stored, or NULL. */
static struct class *next_class(const struct class_put *put, const struct class *stored)
{
	if (!put->class)
		return NULL;

	json_auto_t *json = schema_encode(&class_schema, put->class);
	if (stored && put->scope == SPEC_PARTIAL && g_str_equal(stored->plugin, put->class->plugin))
		json_object_update_missing_new(json, schema_encode(&class_schema, stored));
	struct class *class = schema_decode(&class_schema, json, NULL);
	if (class->is_default)
		class->default_since_ms =
			stored && stored->is_default ? stored->default_since_ms : clock_wall_ms();
	return class;
}

static bool advance(struct operation *operation, void *data, GError **error)
{
	struct class_put *put = data;
	struct table *table = class_table(put->catalog, put->kind);
	const struct class *stored = table_get(table, put->name);
	if (!put->class && !put->sent && !class_find(put->catalog, put->kind, put->name, error))
		return false;

	struct class *class = next_class(put, stored);
	bool done = schema_equal(&class_schema, stored, class);
	if (!done && (!class || class_check(put->kind, class, error))) {
		struct catalog_change *change = catalog_change_new(put->catalog);
		txn_update(change->txn, table, put->name, class);
		put->sent = true;
		catalog_commit(operation, change);
	}
	schema_free(&class_schema, class);
	return done;
}

struct operation *class_put(struct catalog *catalog, enum class_kind kind, const char *name,
			    const struct class *class, enum spec_scope scope, int64_t deadline_ms)
{
	static const struct operation_type type = {.advance = advance, .free = class_put_free};
	struct class_put put = {catalog, kind, g_strdup(name), schema_copy(&class_schema, class),
				scope};
	return catalog_operation(catalog, class_nouns[kind], name, deadline_ms, &type,
				 g_memdup2(&put, sizeof(put)));
}
