#include "base/name.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"

static bool check(const char *what, const char *name, size_t max_bytes, GError **error)
{
	if (text_is_empty(name))
		return error_set(error, ERROR_INVALID, "the %s name is empty", what);

	size_t length = strlen(name);
	if (length > max_bytes)
		return error_set(error, ERROR_INVALID,
				 "the %s name is too long: %zu bytes, and the limit is %zu", what,
				 length, max_bytes);
	if (g_ascii_isalnum(*name) &&
	    strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.") == length)
		return true;

	g_autofree char *shown = text_escape(name);
	return error_set(error, ERROR_INVALID,
			 "\"%s\" is not a legal %s name: start with a letter or digit, then use "
			 "letters, digits, \"-\", \"_\" and \".\"",
			 shown, what);
}

bool name_check(const char *what, const char *name, GError **error)
{
	return check(what, name, NAME_MAX_BYTES, error);
}

bool namespace_check(const char *name, GError **error)
{
	return check("namespace", name, NAMESPACE_MAX_BYTES, error);
}

char *name_join(const char *namespace, const char *name)
{
	return g_strconcat(namespace, "/", name, NULL);
}

char *name_qualify(const char *what, const char *reference, const char *namespace, GError **error)
{
	const char *slash = strchr(reference, '/');
	g_autofree char *own =
		slash ? g_strndup(reference, slash - reference) : g_strdup(namespace);
	const char *name = slash ? slash + 1 : reference;
	if (!namespace_check(own, error) || !name_check(what, name, error))
		return NULL;
	return name_join(own, name);
}
