#include "cdi/name.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"

#define VENDOR_MAX_BYTES 253
#define CLASS_MAX_BYTES 63
#define ANNOTATION_NAME_MAX_BYTES 63
#define SHOWN_MAX_BYTES 200

/* A letter or digit at each end, and between them also the `inner` characters. */
static bool is_part(const char *text, size_t length, const char *inner)
{
	if (length == 0 || !g_ascii_isalnum(text[0]) || !g_ascii_isalnum(text[length - 1]))
		return false;
	for (size_t i = 0; i < length; i++)
		if (!g_ascii_isalnum(text[i]) && !strchr(inner, text[i]))
			return false;
	return true;
}

static bool is_kind_part(const char *text, size_t length, size_t max_bytes)
{
	return length <= max_bytes && is_part(text, length, "_-.") && g_ascii_isalpha(*text);
}

static bool is_kind(const char *text, size_t length)
{
	const char *slash = memchr(text, '/', length);
	return slash && is_kind_part(text, slash - text, VENDOR_MAX_BYTES) &&
	       is_kind_part(slash + 1, text + length - slash - 1, CLASS_MAX_BYTES);
}

static bool is_device_name(const char *text)
{
	return is_part(text, strlen(text), "_-.:");
}

static bool refuse(const char *text, const char *what, GError **error)
{
	g_autofree char *shown = text_shorten(text ?: "", SHOWN_MAX_BYTES);
	return error_set(error, ERROR_INVALID, "\"%s\" is not %s", shown, what);
}

bool cdi_kind_check(const char *kind, GError **error)
{
	return (kind && is_kind(kind, strlen(kind))) ||
	       refuse(kind, "a CDI kind, such as \"example.com/gpu\"", error);
}

bool cdi_device_name_check(const char *name, GError **error)
{
	return (name && is_device_name(name)) ||
	       refuse(name,
		      "a CDI device's name: use letters and digits, with \"_\", \"-\", \".\" or "
		      "\":\" between them",
		      error);
}

bool cdi_name_is_qualified(const char *name)
{
	const char *equals = strchr(name, '=');
	return equals && is_kind(name, equals - name) && is_device_name(equals + 1);
}

char *cdi_annotation_key(const char *plugin, const char *id, GError **error)
{
	g_autofree char *name = g_strconcat(plugin, "_", id, NULL);
	g_strdelimit(name, "/", '_');
	if (strlen(name) <= ANNOTATION_NAME_MAX_BYTES && is_part(name, strlen(name), "_-."))
		return g_strconcat("cdi.k8s.io/", name, NULL);

	refuse(name, "usable in a CDI annotation, which takes 63 letters, digits and \"_-.\"",
	       error);
	return NULL;
}
