#include "cdi/spec.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "cdi/rules.h"
#include "document/document.h"
#include "os/file.h"

#define SCHEMA_TYPE struct cdi_device_node
const struct schema cdi_device_node_schema = SCHEMA({
	FIELD_STRING("path", path),
	FIELD_STRING("hostPath", host_path),
	FIELD_STRING("type", type),
	FIELD_INT("major", major),
	FIELD_INT("minor", minor),
	FIELD_INT("fileMode", file_mode),
	FIELD_STRING("permissions", permissions),
	FIELD_JSON("uid", uid),
	FIELD_JSON("gid", gid),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct cdi_mount
const struct schema cdi_mount_schema = SCHEMA({
	FIELD_STRING("hostPath", host_path),
	FIELD_STRING("containerPath", container_path),
	FIELD_STRV("options", options),
	FIELD_STRING("type", type),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct cdi_hook
const struct schema cdi_hook_schema = SCHEMA({
	FIELD_STRING("hookName", name),
	FIELD_STRING("path", path),
	FIELD_STRV("args", args),
	FIELD_STRV("env", env),
	FIELD_INT("timeout", timeout_s),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct cdi_net_device
const struct schema cdi_net_device_schema = SCHEMA({
	FIELD_STRING("hostInterfaceName", host_interface),
	FIELD_STRING("name", name),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct cdi_edits
const struct schema cdi_edits_schema = SCHEMA({
	FIELD_STRV("env", env),
	FIELD_LIST("deviceNodes", device_nodes, &cdi_device_node_schema),
	FIELD_LIST("mounts", mounts, &cdi_mount_schema),
	FIELD_LIST("hooks", hooks, &cdi_hook_schema),
	FIELD_LIST("netDevices", net_devices, &cdi_net_device_schema),
	FIELD_JSON("additionalGids", additional_gids),
	FIELD_JSON("intelRdt", intel_rdt),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct cdi_device
const struct schema cdi_device_schema = SCHEMA({
	FIELD_STRING("name", name, .required = true),
	FIELD_MAP("annotations", annotations),
	FIELD_STRUCT("containerEdits", edits, &cdi_edits_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct cdi_spec
const struct schema cdi_spec_schema = SCHEMA({
	FIELD_STRING("cdiVersion", version, .required = true),
	FIELD_STRING("kind", kind, .required = true),
	FIELD_MAP("annotations", annotations),
	FIELD_LIST("devices", devices, &cdi_device_schema),
	FIELD_STRUCT("containerEdits", edits, &cdi_edits_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

void cdi_spec_free(struct cdi_spec *spec)
{
	schema_free(&cdi_spec_schema, spec);
}

void cdi_edits_free(struct cdi_edits *edits)
{
	schema_free(&cdi_edits_schema, edits);
}

bool cdi_edits_are_empty(const struct cdi_edits *edits)
{
	return strv_length(edits->env) == 0 && schema_list_length(edits->device_nodes) == 0 &&
	       schema_list_length(edits->mounts) == 0 && schema_list_length(edits->hooks) == 0 &&
	       schema_list_length(edits->net_devices) == 0 &&
	       json_array_size(edits->additional_gids) == 0 && !edits->intel_rdt;
}

/* Engines match the names of fields without regard to case, and specs say "additionalGIDs". */
static void mend_case(struct value *value, const struct schema *schema)
{
	ARRAY_FOR_EACH(struct value, child, value->children) {
		if (value->type == VALUE_LIST) {
			mend_case(child, schema);
			continue;
		}
		const struct field *field = schema->fields;
		while (field->name && g_ascii_strcasecmp(field->name, child->key) != 0)
			field++;
		if (field->name)
			memcpy(child->key, field->name, strlen(field->name));
		if (field->schema)
			mend_case(child, field->schema);
	}
}

struct cdi_spec *cdi_spec_parse(const char *file, const char *bytes, size_t size_bytes,
				GError **error)
{
	g_autoptr(GPtrArray) documents =
		document_parse(file, bytes, size_bytes, DOCUMENT_ANY, error);
	if (!documents)
		return NULL;
	if (documents->len != 1)
		return error_set(error, ERROR_INVALID, "%s:1: expected one CDI spec, not %u", file,
				 documents->len);

	mend_case(documents->pdata[0], &cdi_spec_schema);
	struct cdi_spec *spec = value_decode(documents->pdata[0], &cdi_spec_schema, error);
	if (!spec || cdi_spec_check(spec, error))
		return spec;
	value_locate_path_error(documents->pdata[0], error);
	cdi_spec_free(spec);
	return NULL;
}

struct cdi_spec *cdi_spec_read(const char *path, GError **error)
{
	size_t size_bytes;
	g_autofree char *bytes = file_read(path, DOCUMENT_MAX_BYTES, &size_bytes, error);
	return bytes ? cdi_spec_parse(path, bytes, size_bytes, error) : NULL;
}

char *cdi_spec_print(const struct cdi_spec *spec, GError **error)
{
	struct cdi_spec versioned = *spec;
	versioned.version = (char *)cdi_spec_lowest_version(spec);
	if (!cdi_spec_check(&versioned, error))
		return error_prefix(error, "invalid CDI spec");

	json_auto_t *json = schema_encode(&cdi_spec_schema, &versioned);
	size_t size_bytes = json_dumpb(json, NULL, 0, JSON_INDENT(2));
	char *text = g_malloc0(size_bytes + 2);
	json_dumpb(json, text, size_bytes, JSON_INDENT(2));
	text[size_bytes] = '\n';
	return text;
}

bool cdi_spec_write(const struct cdi_spec *spec, const char *path, GError **error)
{
	g_autofree char *text = cdi_spec_print(spec, error);
	g_autofree char *directory = g_path_get_dirname(path);
	return text && directory_make(directory, 0755, error) &&
	       file_write(path, text, 0644, FILE_VOLATILE, error);
}

char *cdi_spec_path(const char *directory, const char *kind, const char *id)
{
	g_autofree char *stem = g_strdelimit(g_strdup(kind), "/", '-');
	g_autofree char *name = g_strconcat(stem, id ? "_" : "", id ?: "", ".json", NULL);
	return g_build_filename(directory, g_strdelimit(name, "/", '_'), NULL);
}
