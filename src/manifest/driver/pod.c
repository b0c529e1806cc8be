/* The tables of pod_rules.c convert most fields. What is done here needs more than one field: the
 * pod's user as the containers' default, the volumes that are still mounted once the sidecars are
 * gone, and the labels and resources that a variable reads.
 *
 * A pod that differs from the stored one is restarted, so nothing goes in that has no effect. */
#include "manifest/driver/pod.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "manifest/driver/pod_rules.h"
#include "manifest/driver/workload.h"

#define MILLICORES_MAX 1e12

struct translation {
	const struct member *member;
	struct manifest_object *driver;
	json_t *pod;
};

static void append(json_t *object, const char *key, json_t *item)
{
	if (!json_object_get(object, key))
		json_object_set_new(object, key, json_array());
	json_array_append(json_object_get(object, key), item);
}

static void drop_defaults(json_t *json)
{
	const char *key;
	json_t *member;
	void *next;
	json_object_foreach_safe(json, next, key, member) {
		if (json_is_false(member) ||
		    (json_is_array(member) && json_array_size(member) == 0))
			json_object_del(json, key);
		else
			drop_defaults(member);
	}
	for (size_t i = 0; i < json_array_size(json); i++)
		drop_defaults(json_array_get(json, i));
}

static void note_omissions(struct manifest_object *driver, const struct value *source)
{
	static const char *const paths[] = {
		"lifecycle.postStart",     "lifecycle.preStop.httpGet",
		"securityContext.sysctls", "shareProcessNamespace",
		"runtimeClassName",        "dnsConfig",
		"resourceClaims",          NULL,
	};
	STRV_FOR_EACH(path, paths) {
		const struct value *value = value_get(source, path);
		if (value && (value->children ? value->children->len > 0
					      : *value->text && !text_equal(value->text, "false")))
			manifest_object_note(driver, value, "berth runs the driver without its %s",
					     path);
	}
}

/* Gives the pod the labels or annotations that a field such as metadata.labels['a'] reads. */
static void carry_metadata(const struct translation *translation, const char *field)
{
	static const char *const maps[] = {"labels", "annotations", NULL};
	const struct value *metadata = value_member(translation->member->spec->parent, "metadata");
	STRV_FOR_EACH(map, field ? maps : NULL) {
		VALUE_FOR_EACH(entry, metadata, map) {
			g_autofree char *all = g_strconcat("metadata.", map, NULL);
			g_autofree char *one = g_strconcat(all, "['", entry->key, "']", NULL);
			if (!entry->key || (!g_str_equal(field, all) && !g_str_equal(field, one)))
				continue;
			json_auto_t *carried =
				json_pack("{s:{s:s}}", map, entry->key, entry->text ?: "");
			json_object_update_recursive(translation->pod, carried);
		}
	}
}

/* In millicores for a CPU, and otherwise in bytes. */
static bool parse_quantity(const char *text, bool is_cpu, int64_t *amount, GError **error)
{
	if (!is_cpu)
		return size_parse(text, amount, error);
	char *unit;
	double millicores = g_ascii_strtod(text, &unit) * (g_str_has_suffix(text, "m") ? 1 : 1000);
	if (unit == text || (*unit && !g_str_equal(unit, "m")) ||
	    !(millicores >= 0 && millicores < MILLICORES_MAX))
		return error_set(error, ERROR_INVALID, "\"%s\" is not a number of CPUs", text);
	*amount = (int64_t)(millicores + 0.5);
	return true;
}

/* A limit that the manifest does not set is the host's, which only the daemon knows. */
static bool resolve_resource(const struct member *member, const struct value *container,
			     json_t *variable, GError **error)
{
	json_auto_t *reference = json_incref(json_object_get(variable, "resource"));
	json_object_del(variable, "resource");
	VALUE_FOR_EACH(other, member->spec, "containers")
		if (text_equal(value_get_text(other, "name"),
			       json_get_string(reference, "container")))
			container = other;

	const char *name = json_get_string(reference, "name");
	const char *dot = strchr(name, '.');
	bool is_cpu = g_str_has_suffix(name, ".cpu");
	const struct value *resources = value_member(container, "resources");
	const struct value *limit =
		value_member(value_member(resources, "limits"), dot ? dot + 1 : "");
	const char *text = value_get_text(resources, name) ?: limit ? limit->text : NULL;

	int64_t amount, divisor;
	if (!parse_quantity(json_get_string(reference, "divisor") ?: "0", is_cpu, &divisor,
			    error) ||
	    !parse_quantity(text ?: "0", is_cpu, &amount, error)) {
		value_locate_error(container, error);
		return false;
	}
	divisor = divisor ?: is_cpu ? 1000 : 1;
	if (amount == 0 &&
	    (g_str_equal(name, "limits.cpu") || g_str_equal(name, "limits.memory"))) {
		json_object_set_new(variable, "field", json_string(name));
		json_object_set_new(variable, "divisor", json_integer(divisor));
	} else {
		int64_t rounded_up = amount / divisor + (amount % divisor != 0);
		json_object_set_new(variable, "value",
				    json_sprintf("%" G_GINT64_FORMAT, rounded_up));
	}
	return true;
}

static bool add_volume(const struct translation *translation, const char *name,
		       const struct value *mount, GError **error)
{
	size_t i, j;
	json_t *other, *source, *item;
	json_array_foreach(json_object_get(translation->pod, "volumes"), i, other)
		if (text_equal(json_get_string(other, "name"), name))
			return true;

	const struct value *written = pod_volume(translation->member->spec, name);
	if (!written)
		return value_error(
			mount, error,
			"the pod has no volume \"%s\"; a driver's pod cannot use a claim "
			"template",
			name);
	json_auto_t *volume = driver_volume_convert(written, error);
	if (!volume)
		return false;
	json_object_set_new(volume, "name", json_string(name));
	append(translation->pod, "volumes", volume);
	json_array_foreach(json_object_get(volume, "files"), i, source)
		json_array_foreach(json_object_get(source, "items"), j, item)
			carry_metadata(translation, json_get_string(item, "field"));
	return true;
}

/* The container is borrowed from the pod's list. */
static json_t *add_container(const struct translation *translation, const char *list,
			     const struct value *source, GError **error)
{
	json_auto_t *container = rules_convert(driver_container_rules, source, error);
	if (!container)
		return NULL;
	json_auto_t *defaults =
		json_pack("{s:O*, s:O*}", "user", json_object_get(translation->pod, "user"),
			  "group", json_object_get(translation->pod, "group"));
	json_object_update_missing(container, defaults);

	size_t i;
	json_t *variable;
	json_array_foreach(json_object_get(container, "env"), i, variable) {
		carry_metadata(translation, json_get_string(variable, "field"));
		if (json_object_get(variable, "resource") &&
		    !resolve_resource(translation->member, source, variable, error))
			return NULL;
	}
	VALUE_FOR_EACH(mount, source, "volumeMounts")
		if (!add_volume(translation, value_get_text(mount, "name"), mount, error))
			return NULL;
	note_omissions(translation->driver, source);
	append(translation->pod, list, container);
	return container;
}

json_t *pod_translate(const struct member *member, unsigned int serves,
		      struct manifest_object *driver, GError **error)
{
	json_auto_t *pod = rules_convert(driver_pod_rules, member->spec, error);
	if (!pod)
		return NULL;
	const struct translation translation = {member, driver, pod};
	json_object_set_new(pod, "name", json_text(member->workload->name));
	json_object_set_new(pod, "namespace", json_text(member->workload->namespace));
	note_omissions(driver, member->spec);

	VALUE_FOR_EACH(source, member->spec, "initContainers")
		if (!text_equal(value_get_text(source, "restartPolicy"), "Always") &&
		    !add_container(&translation, "initContainers", source, error))
			return NULL;
	ARRAY_FOR_EACH(const struct value, source, member->containers) {
		json_t *container = add_container(&translation, "containers", source, error);
		if (!container)
			return NULL;
		if (!serves)
			json_object_set_new(container, "required", json_true());
		if (source != member->server)
			continue;
		json_object_set_new(container, "serves", json_string(serves_name(serves)));
		if (serves & SERVES_CSI)
			json_object_set_new(container, "socket",
					    json_pack("{s:s, s:s}", "volume",
						      value_get_text(member->socket_volume, "name"),
						      "path", member->socket_path));
	}
	json_object_del(pod, "user");
	json_object_del(pod, "group");
	drop_defaults(pod);
	return json_incref(pod);
}
