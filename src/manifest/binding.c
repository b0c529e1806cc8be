#include "manifest/binding.h"

#include "base/each.h"
#include "base/json.h"
#include "base/text.h"

#define CLASS_ANNOTATION "volume.beta.kubernetes.io/storage-class"

const struct value *binding_class(const struct value *source)
{
	return value_member(value_get(source, "metadata.annotations"), CLASS_ANNOTATION)
		       ?: value_get(source, "spec.storageClassName");
}

static const char *class_name(const struct manifest_object *object)
{
	const struct value *class = binding_class(object->source);
	return class ? class->text : NULL;
}

static const char *wanted_volume(const struct manifest_object *claim)
{
	const char *name = value_get_text(claim->source, "spec.volumeName");
	return text_is_empty(name) ? NULL : name;
}

static bool wants_existing_storage(const struct manifest_object *claim)
{
	const char *class = class_name(claim);
	return wanted_volume(claim) || value_get(claim->source, "spec.selector") ||
	       (class && !*class);
}

static const GPtrArray *children_at(const struct value *value, const char *path)
{
	const struct value *found = value_get(value, path);
	return found ? found->children : NULL;
}

static bool lists_text(const GPtrArray *items, const char *text)
{
	ARRAY_FOR_EACH(struct value, item, items)
		if (text && g_str_equal(item->text, text))
			return true;
	return false;
}

static const char *label_text(const struct value *labels, const char *key)
{
	const struct value *label = value_member(labels, key);
	return label ? label->text : NULL;
}

static bool meets_requirement(const struct value *labels, const struct value *requirement)
{
	const char *test = value_get_text(requirement, "operator");
	const char *label = label_text(labels, value_get_text(requirement, "key"));
	if (g_str_has_suffix(test, "In"))
		return lists_text(children_at(requirement, "values"), label) ==
		       g_str_equal(test, "In");
	return (label != NULL) == g_str_equal(test, "Exists");
}

static bool is_selected(const struct manifest_object *volume, const struct manifest_object *claim)
{
	const struct value *labels = value_get(volume->source, "metadata.labels");
	const struct value *selector = value_get(claim->source, "spec.selector");
	ARRAY_FOR_EACH(struct value, wanted, children_at(selector, "matchLabels"))
		if (!text_equal(label_text(labels, wanted->key), wanted->text))
			return false;
	ARRAY_FOR_EACH(struct value, requirement, children_at(selector, "matchExpressions"))
		if (!meets_requirement(labels, requirement))
			return false;
	return true;
}

static int64_t size_bytes(const struct manifest_object *object)
{
	return json_integer_value(json_object_get(object->body, "size"));
}

static bool is_block(const struct manifest_object *object)
{
	return json_is_true(json_object_get(object->body, "block"));
}

/* Why the volume cannot serve the claim, or NULL. */
static const char *misfit(const struct manifest_object *volume, const struct manifest_object *claim)
{
	if (is_block(volume) != is_block(claim))
		return "has another volumeMode";
	if (size_bytes(volume) > 0 && size_bytes(volume) < size_bytes(claim))
		return "is smaller than the request";

	const GPtrArray *offered = children_at(volume->source, "spec.accessModes");
	ARRAY_FOR_EACH(struct value, mode, children_at(claim->source, "spec.accessModes"))
		if (offered && !lists_text(offered, mode->text))
			return "lacks one of the claim's access modes";
	return NULL;
}

static bool is_reserved(const struct manifest_object *volume)
{
	return value_get(volume->source, "spec.claimRef") != NULL;
}

static bool is_reserved_for(const struct manifest_object *volume,
			    const struct manifest_object *claim)
{
	return is_reserved(volume) && g_str_equal(volume->path, claim->path);
}

static void pair(struct manifest_object *volume, struct manifest_object *claim)
{
	volume->partner = claim;
	claim->partner = volume;
	text_set(&volume->path, claim->path);
	g_ptr_array_set_size(claim->needs, 0);
}

/* One of the two names the other. */
static bool bind_by_name(const GPtrArray *volumes, struct manifest_object *claim, GError **error)
{
	const char *wanted = wanted_volume(claim);
	ARRAY_FOR_EACH(struct manifest_object, volume, volumes) {
		if (wanted ? !g_str_equal(wanted, volume->name) : !is_reserved_for(volume, claim))
			continue;
		bool taken =
			volume->partner || (is_reserved(volume) && !is_reserved_for(volume, claim));
		const char *reason = taken ? "belongs to another claim" : misfit(volume, claim);
		if (reason) {
			error_store(error, ERROR_INVALID, "PersistentVolume %s %s", volume->name,
				    reason);
			manifest_object_locate_error(claim, error);
			return false;
		}
		pair(volume, claim);
		break;
	}
	return true;
}

/* The smallest free volume that fits. */
static void bind_by_fit(const GPtrArray *volumes, struct manifest_object *claim)
{
	struct manifest_object *best = NULL;
	ARRAY_FOR_EACH(struct manifest_object, volume, volumes)
		if (!volume->partner && !is_reserved(volume) &&
		    text_equal(class_name(volume), class_name(claim)) && !misfit(volume, claim) &&
		    is_selected(volume, claim) && (!best || size_bytes(volume) < size_bytes(best)))
			best = volume;
	if (best)
		pair(best, claim);
}

bool binding_bind(const GPtrArray *objects, GError **error)
{
	g_autoptr(GPtrArray) volumes = g_ptr_array_new();
	g_autoptr(GPtrArray) claims = g_ptr_array_new();
	ARRAY_FOR_EACH(struct manifest_object, object, objects) {
		if (object->kind == KIND_PERSISTENT_VOLUME)
			g_ptr_array_add(volumes, object);
		else if (object->kind == KIND_VOLUME_CLAIM)
			g_ptr_array_add(claims, object);
	}

	ARRAY_FOR_EACH(struct manifest_object, claim, claims)
		if (!bind_by_name(volumes, claim, error))
			return false;
	ARRAY_FOR_EACH(struct manifest_object, claim, claims)
		if (!claim->partner && !wanted_volume(claim))
			bind_by_fit(volumes, claim);
	return true;
}

/* A plugin may round a size up, so any volume that is large enough meets the request. */
static void settle_size(struct manifest_object *object, const json_t *volume)
{
	int64_t capacity_bytes = json_integer_value(json_object_get(volume, "capacityBytes"));
	if (capacity_bytes == 0)
		return;
	if (size_bytes(object) > capacity_bytes)
		object->expand_to_bytes = size_bytes(object);
	json_object_del(object->body, "size");
}

bool binding_settle(struct manifest_object *object, const json_t *volume, GError **error)
{
	bool is_claim = object->kind == KIND_VOLUME_CLAIM;
	bool wants_existing = is_claim && wants_existing_storage(object);
	if (!volume && wants_existing) {
		error_store(
			error, ERROR_INVALID,
			"it asks for an existing PersistentVolume, and none fits; apply the two "
			"together");
		manifest_object_locate_error(object, error);
		return false;
	}
	if (!volume)
		return true;

	/* Its source may be long gone. */
	g_ptr_array_set_size(object->needs, 0);
	object->is_satisfied =
		wants_existing || (is_claim && json_is_true(json_object_get(volume, "registered")));
	if (!object->is_satisfied && text_equal(json_get_string(volume, "state"), "ready"))
		settle_size(object, volume);
	return true;
}
