#include "schedule/restic.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/secrets/mount_option.h"
#include "base/strmap.h"
#include "base/text.h"
#include "catalog/secret.h"

static bool is_allowed(const char *name)
{
	static const char *const names[] = {"RESTIC_REPOSITORY",
					    "RESTIC_PASSWORD",
					    "RESTIC_PASSWORD_FILE",
					    "RESTIC_KEY_HINT",
					    "RESTIC_COMPRESSION",
					    "RESTIC_PACK_SIZE",
					    "RESTIC_READ_CONCURRENCY",
					    "RESTIC_CACHE_DIR",
					    "RESTIC_CACERT",
					    "RESTIC_TLS_CLIENT_CERT",
					    "RESTIC_REST_USERNAME",
					    "RESTIC_REST_PASSWORD",
					    "SSL_CERT_FILE",
					    "SSL_CERT_DIR",
					    "HTTP_PROXY",
					    "HTTPS_PROXY",
					    "NO_PROXY",
					    "TMPDIR",
					    "GOMAXPROCS",
					    "GOGC",
					    NULL};
	static const char *const prefixes[] = {"AWS_",    "RESTIC_AWS_", "MINIO_", "B2_", "AZURE_",
					       "GOOGLE_", "OS_",         "ST_",    NULL};
	STRV_FOR_EACH(prefix, prefixes)
		if (g_str_has_prefix(name, prefix))
			return !strstr(name, "EXECUTABLE");
	return g_strv_contains(names, name);
}

static bool check_repository(const char *repository, GError **error)
{
	/* The last two start ssh and rclone, which take options in place of a host or a remote. */
	static const char *const forms = "^(/|local:/|(s3|b2|azure|gs|swift|rest):.|sftp:(//"
					 ")?[[:alnum:]_[]|rclone:[[:alnum:]_][[:alnum:]_. -]*:)";
	if (text_is_empty(repository))
		return error_set(error, ERROR_INVALID, "it has no RESTIC_REPOSITORY");
	if (*repository == '"' || *repository == '\'')
		return error_set(error, ERROR_INVALID,
				 "RESTIC_REPOSITORY starts with a quotation mark; in a file of "
				 "KEY=VALUE lines, quotes are part of the value");
	return g_regex_match_simple(forms, repository, G_REGEX_RAW, 0) ||
	       error_set(error, ERROR_INVALID,
			 "RESTIC_REPOSITORY must be an absolute path, or start with s3:, b2:, "
			 "azure:, gs:, swift:, rest:, sftp:HOST or rclone:REMOTE:");
}

bool restic_check_variables(GHashTable *variables, GError **error)
{
	g_autofree const char **names = strmap_keys(variables);
	STRV_FOR_EACH(name, names) {
		if (!is_allowed(name))
			return error_set(
				error, ERROR_INVALID,
				"%s is not among the variables that berth passes to restic", name);
		/* A password with a line break would not be the one that its owner types elsewhere.
		 */
		if (strpbrk(strmap_get(variables, name), "\r\n"))
			return error_set(error, ERROR_INVALID,
					 "%s has a line break in it, or at its end", name);
	}
	if (!check_repository(strmap_get(variables, "RESTIC_REPOSITORY"), error))
		return false;
	return !text_is_empty(strmap_get(variables, "RESTIC_PASSWORD")) ||
	       strmap_get(variables, "RESTIC_PASSWORD_FILE") ||
	       error_set(error, ERROR_INVALID, "it has no RESTIC_PASSWORD");
}

GHashTable *restic_environment(const struct catalog *catalog, const char *secret_key,
			       GError **error)
{
	GHashTable *values;
	if (!secret_values(catalog, secret_key, &values, error))
		return NULL;
	return restic_check_variables(values, error) ? values
						     : error_prefix(error, "secret %s", secret_key);
}

json_t *restic_settings_filter(const json_t *settings)
{
	static const char *const names[] = {"plugin",        "class",
					    "size",          "accessMode",
					    "block",         "fsType",
					    "mountOptions",  "owner",
					    "group",         "mode",
					    "subPath",       "fsGroup",
					    "parameters",    "mutableParameters",
					    "reclaimPolicy", "labels",
					    "protected",     NULL};
	json_t *kept = json_object();
	STRV_FOR_EACH(name, names)
		json_object_set(kept, name, json_object_get(settings, name));
	return kept;
}

json_t *restic_settings_of(const struct volume *volume)
{
	struct volume_spec spec = volume->spec;
	spec.size_bytes = MAX(spec.size_bytes, volume->capacity_bytes);

	g_auto(GStrv) options = NULL;
	STRV_FOR_EACH(text, volume->spec.mount_options) {
		g_auto(GStrv) parts = mount_options_split(text);
		STRV_FOR_EACH(part, parts)
			if (!mount_options_have_credential((char *[]){(char *)part, NULL}))
				strv_append(&options, part);
	}
	spec.mount_options = options;

	/* Those name this very volume. */
	g_autoptr(GHashTable) parameters = NULL;
	g_autofree const char **keys = strmap_keys(spec.parameters);
	STRV_FOR_EACH(key, keys)
		if (!g_str_has_prefix(key, "csi.storage.k8s.io/"))
			strmap_set(&parameters, key, strmap_get(spec.parameters, key));
	spec.parameters = parameters;

	json_auto_t *all = schema_encode(&volume_spec_schema, &spec);
	return restic_settings_filter(all);
}
