#include "mount/layout.h"

#include <string.h>

#include "base/name.h"

#define SCHEMA_TYPE struct place
const struct schema place_schema = SCHEMA({
	FIELD_STRING("uid", uid),
	FIELD_STRING("specName", spec_name),
	FIELD_STRING("plugin", plugin),
	FIELD_STRING("handleSha256", handle_sha256),
	FIELD_BOOL("block", block),
	FIELD_END,
});
#undef SCHEMA_TYPE

void place_free(void *place)
{
	schema_free(&place_schema, place);
}

char *layout_spec_name(const char *namespace, const char *name)
{
	/* A block volume's own directory stands beside the two with these names. */
	bool reserved = g_str_equal(name, "staging") || g_str_equal(name, "publish");
	if (g_str_equal(namespace, DEFAULT_NAMESPACE) && !reserved)
		return g_strdup(name);
	return g_strconcat(namespace, "~", name, NULL);
}

char *layout_spec_key(const char *spec_name)
{
	if (!strchr(spec_name, '~'))
		return name_join(DEFAULT_NAMESPACE, spec_name);
	return g_strdelimit(g_strdup(spec_name), "~", '/');
}

char *layout_path(const char *root, const struct place *place)
{
	if (place->block)
		return g_build_filename(root, LAYOUT_CSI, LAYOUT_BLOCK,
					place->uid ? "publish" : "staging", place->spec_name,
					place->uid, NULL);
	if (place->uid)
		return g_build_filename(root, LAYOUT_PODS, place->uid, "volumes", LAYOUT_CSI_KIND,
					place->spec_name, "mount", NULL);
	return g_build_filename(root, LAYOUT_CSI, place->plugin, place->handle_sha256,
				"globalmount", NULL);
}

char *layout_record_path(const char *root, const struct place *place)
{
	if (place->block)
		return g_build_filename(root, LAYOUT_CSI, LAYOUT_BLOCK, place->spec_name, "data",
					LAYOUT_RECORD, NULL);

	g_autofree char *path = layout_path(root, place);
	g_autofree char *directory = g_path_get_dirname(path);
	return g_build_filename(directory, LAYOUT_RECORD, NULL);
}

char *layout_link_path(const char *root, const struct place *place)
{
	return g_build_filename(root, LAYOUT_PODS, place->uid, LAYOUT_BLOCK, LAYOUT_CSI_KIND,
				place->spec_name, NULL);
}

/* Takes the names from where they would be. Whether the rest fits is for the caller to see. */
static bool guess_place(char **parts, struct place *place)
{
	guint count = g_strv_length(parts);
	if (count == 6 && g_str_equal(parts[0], LAYOUT_PODS))
		*place = (struct place){.uid = parts[1], .spec_name = parts[4]};
	else if ((count == 6 || count == 7) && g_str_equal(parts[3], LAYOUT_BLOCK))
		*place = (struct place){.uid = parts[6], .spec_name = parts[5], .block = true};
	else if (count == 6)
		*place = (struct place){.plugin = parts[3], .handle_sha256 = parts[4]};
	else
		return false;
	return true;
}

struct place *layout_parse(const char *root, const char *path)
{
	size_t length = strlen(root);
	if (strncmp(path, root, length) != 0 || path[length] != '/')
		return NULL;

	g_auto(GStrv) parts = g_strsplit(path + length + 1, "/", 8);
	struct place place;
	if (!guess_place(parts, &place))
		return NULL;
	g_autofree char *expected = layout_path(root, &place);
	return g_str_equal(expected, path) ? schema_copy(&place_schema, &place) : NULL;
}
