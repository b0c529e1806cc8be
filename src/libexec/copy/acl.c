#include "libexec/copy/acl.h"

#include <archive.h>
#include <grp.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <pwd.h>

#include "base/error.h"

static const struct {
	int kernel;
	int archive;
} tags[] = {
	{ACL_USER_OBJ, ARCHIVE_ENTRY_ACL_USER_OBJ},   {ACL_USER, ARCHIVE_ENTRY_ACL_USER},
	{ACL_GROUP_OBJ, ARCHIVE_ENTRY_ACL_GROUP_OBJ}, {ACL_GROUP, ARCHIVE_ENTRY_ACL_GROUP},
	{ACL_MASK, ARCHIVE_ENTRY_ACL_MASK},           {ACL_OTHER, ARCHIVE_ENTRY_ACL_OTHER},
};

static int type_of(const char *name)
{
	return g_str_equal(name, ACL_ACCESS_NAME) ? ARCHIVE_ENTRY_ACL_TYPE_ACCESS
						  : ARCHIVE_ENTRY_ACL_TYPE_DEFAULT;
}

void acl_to_archive(struct archive_entry *header, const char *name, GBytes *value)
{
	size_t size_bytes;
	const char *data = g_bytes_get_data(value, &size_bytes);
	struct posix_acl_xattr_entry rule;
	for (size_t at = sizeof(struct posix_acl_xattr_header); at + sizeof(rule) <= size_bytes;
	     at += sizeof(rule)) {
		memcpy(&rule, data + at, sizeof(rule));
		for (size_t i = 0; i < G_N_ELEMENTS(tags); i++)
			if (tags[i].kernel == GUINT16_FROM_LE(rule.e_tag))
				archive_entry_acl_add_entry(
					header, type_of(name), GUINT16_FROM_LE(rule.e_perm),
					tags[i].archive, (int)GUINT32_FROM_LE(rule.e_id), NULL);
	}
}

/* GNU tar writes only a name, where the host has one. */
static bool look_up(int tag, const char *name, int *id, GError **error)
{
	if (*id != -1 || (tag != ARCHIVE_ENTRY_ACL_USER && tag != ARCHIVE_ENTRY_ACL_GROUP))
		return true;
	const struct passwd *user = name && tag == ARCHIVE_ENTRY_ACL_USER ? getpwnam(name) : NULL;
	const struct group *group = name && tag == ARCHIVE_ENTRY_ACL_GROUP ? getgrnam(name) : NULL;
	if (!user && !group)
		return error_set(error, ERROR_INVALID,
				 "its ACL names \"%s\", whom this host does not know", name ?: "");
	*id = (int)(user ? user->pw_uid : group->gr_gid);
	return true;
}

static int compare_rules(const void *first, const void *second)
{
	const struct posix_acl_xattr_entry *a = first, *b = second;
	int64_t order = GUINT16_FROM_LE(a->e_tag) - GUINT16_FROM_LE(b->e_tag)
				?: (int64_t)GUINT32_FROM_LE(a->e_id) - GUINT32_FROM_LE(b->e_id);
	return (order > 0) - (order < 0);
}

static bool take_acl(struct archive_entry *header, const char *name, GHashTable **attributes,
		     GError **error)
{
	if ((*attributes && g_hash_table_contains(*attributes, name)) ||
	    archive_entry_acl_reset(header, type_of(name)) == 0)
		return true;

	g_autoptr(GArray) rules = g_array_new(false, false, sizeof(struct posix_acl_xattr_entry));
	int type, permissions, tag, id;
	const char *who;
	while (archive_entry_acl_next(header, type_of(name), &type, &permissions, &tag, &id,
				      &who) == ARCHIVE_OK) {
		if (!look_up(tag, who, &id, error))
			return false;
		struct posix_acl_xattr_entry rule = {.e_perm = GUINT16_TO_LE(permissions),
						     .e_id = GUINT32_TO_LE((uint32_t)id)};
		for (size_t i = 0; i < G_N_ELEMENTS(tags); i++)
			if (tags[i].archive == tag)
				rule.e_tag = GUINT16_TO_LE(tags[i].kernel);
		g_array_append_val(rules, rule);
	}
	g_array_sort(rules, compare_rules);

	struct posix_acl_xattr_header start = {GUINT32_TO_LE(POSIX_ACL_XATTR_VERSION)};
	g_autoptr(GByteArray) value = g_byte_array_new();
	g_byte_array_append(value, (const guint8 *)&start, sizeof(start));
	g_byte_array_append(value, (const guint8 *)rules->data,
			    rules->len * sizeof(struct posix_acl_xattr_entry));
	attributes_add(attributes, name, value->data, value->len);
	return true;
}

bool acls_from_archive(struct archive_entry *header, GHashTable **attributes, GError **error)
{
	return take_acl(header, ACL_ACCESS_NAME, attributes, error) &&
	       take_acl(header, ACL_DEFAULT_NAME, attributes, error);
}
