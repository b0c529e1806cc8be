/* POSIX ACLs, between the kernel's attributes and libarchive's entries. berth writes users and
 * groups as numbers, since hosts disagree about names. */
#pragma once

#include <archive_entry.h>

#include "libexec/copy/entry.h"

/* `name` is ACL_ACCESS_NAME or ACL_DEFAULT_NAME. */
void acl_to_archive(struct archive_entry *header, const char *name, GBytes *value);
/* Adds the header's ACLs to the attributes, unless those have them already. */
bool acls_from_archive(struct archive_entry *header, GHashTable **attributes, GError **error);
