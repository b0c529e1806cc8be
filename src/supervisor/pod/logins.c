/* kubelet takes more than Podman does: a user name and password without "auth", and patterns such
 * as "*.example.com" for the registry. */
#include "supervisor/pod/logins.h"

#include <string.h>

#include "base/json.h"
#include "base/strmap.h"
#include "base/text.h"

static json_t *with_auth(json_t *login)
{
	const char *user = json_get_string(login, "username");
	if (!user || !text_is_empty(json_get_string(login, "auth")))
		return json_incref(login);
	g_autofree char *pair = g_strconcat(user, ":", json_get_string(login, "password"), NULL);
	g_autofree char *auth = g_base64_encode((guchar *)pair, strlen(pair));
	return json_pack("{s:s}", "auth", auth);
}

/* A star stands for one label of the name, so a login goes to no deeper domain. */
static bool host_matches(const char *pattern, const char *host)
{
	g_auto(GStrv) patterns = g_strsplit_set(pattern, ".:", -1);
	g_auto(GStrv) labels = g_strsplit_set(host, ".:", -1);
	bool matches = strv_length(patterns) == strv_length(labels) &&
		       !strchr(pattern, ':') == !strchr(host, ':');
	for (size_t i = 0; matches && labels[i]; i++)
		matches = g_pattern_match_simple(patterns[i], labels[i]);
	return matches;
}

/* The key with the image's registry in place of a pattern that matches it. */
static char *resolve_key(const char *key, const char *image)
{
	const char *scheme_end = strstr(key, "://");
	const char *start = scheme_end ? scheme_end + strlen("://") : key;
	g_autofree char *pattern = g_strndup(start, strcspn(start, "/"));
	g_autofree char *host = g_strndup(image, strcspn(image, "/"));
	if (!strchr(pattern, '*') || !host_matches(pattern, host))
		return g_strdup(key);
	return g_strdup_printf("%.*s%s%s", (int)(start - key), key, host, start + strlen(pattern));
}

char *logins_for_image(GHashTable *values, const char *image)
{
	const char *current = strmap_get(values, ".dockerconfigjson");
	json_auto_t *file = json_loads(current ?: strmap_get(values, ".dockercfg") ?: "", 0, NULL);
	json_t *given = current ? json_object_get(file, "auths") : file, *login;
	json_auto_t *logins = json_object();
	const char *key;
	json_object_foreach(given, key, login) {
		g_autofree char *resolved = resolve_key(key, image);
		if (g_str_equal(resolved, key) || !json_object_get(given, resolved))
			json_object_set_new(logins, resolved, with_auth(login));
	}
	json_auto_t *result = json_pack("{s:O}", "auths", logins);
	return json_object_size(logins) > 0 ? json_print(result) : NULL;
}
