#include "cli/run/device_nodes.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "base/text.h"
#include "os/file.h"
#include "os/mount_fd.h"

struct given_node {
	char *path;
	char *source; /* with no links in it; NULL if the host has no such node */
	struct stat wanted;
	bool is_mount;   /* a mount of the spec's puts it in place */
	bool is_altered; /* its owner or mode is not that of the host's node */
	int tree_fd;     /* of the source, taken before anything covers it; or -1 */
};

static void given_node_free(void *data)
{
	struct given_node *node = data;
	fd_clear(&node->tree_fd);
	g_free(node->path);
	free(node->source);
	g_free(node);
}

static struct given_node *add_node(GPtrArray *nodes, const char *path, const char *host_path)
{
	g_autofree char *absolute = g_build_filename("/", host_path, NULL);
	struct given_node *node = g_new(struct given_node, 1);
	*node = (struct given_node){g_canonicalize_filename(path, "/"), realpath(absolute, NULL),
				    .wanted.st_mode = 0666, .tree_fd = -1};
	if (node->source && stat(node->source, &node->wanted) < 0)
		g_clear_pointer(&node->source, free);
	g_ptr_array_add(nodes, node);
	return node;
}

static bool is_device(mode_t mode)
{
	return S_ISCHR(mode) || S_ISBLK(mode);
}

static bool is_same_device(const char *path, const struct stat *wanted)
{
	struct stat found;
	if (stat(path, &found) < 0 || (found.st_mode & S_IFMT) != (wanted->st_mode & S_IFMT))
		return false;
	return wanted->st_rdev ? found.st_rdev == wanted->st_rdev : found.st_ino == wanted->st_ino;
}

static mode_t type_of(const struct cdi_device_node *spec, mode_t on_host)
{
	if (!text_is_empty(spec->type))
		return *spec->type == 'b' ? S_IFBLK : *spec->type == 'p' ? S_IFIFO : S_IFCHR;
	return spec->major && !S_ISBLK(on_host) ? S_IFCHR : on_host & S_IFMT;
}

/* A spec that has the numbers, or asks for a FIFO, needs no node on the host. */
static bool describe_node(struct given_node *node, const struct cdi_device_node *spec,
			  const char *host_path, GError **error)
{
	struct stat *wanted = &node->wanted;
	mode_t type = type_of(spec, wanted->st_mode);
	bool is_complete = spec->major || S_ISFIFO(type);
	if (!is_complete && !node->source)
		return error_from_errno(error, "find the device node %s", host_path);
	if (!is_complete && type != (wanted->st_mode & S_IFMT))
		return error_set(error, ERROR_INVALID,
				 "%s is not of type \"%s\", as its CDI spec says; the spec may be "
				 "out of date",
				 host_path, spec->type);

	mode_t mode = spec->file_mode & 0777 ?: wanted->st_mode & 0777;
	node->is_altered = mode != (wanted->st_mode & 0777);
	wanted->st_mode = type | mode;
	if (is_complete)
		wanted->st_rdev = S_ISFIFO(type) ? 0 : makedev(spec->major, spec->minor);
	return true;
}

/* As in a container, the node belongs to whoever the spec says, or else to the command's user. */
static void choose_owner(struct given_node *node, const struct cdi_device_node *spec,
			 const struct identity *identity)
{
	if (identity->changes) {
		node->wanted.st_uid = identity->uid;
		node->wanted.st_gid = identity->gid;
	}
	if (spec->uid)
		node->wanted.st_uid = (uid_t)json_integer_value(spec->uid);
	if (spec->gid)
		node->wanted.st_gid = (gid_t)json_integer_value(spec->gid);
	node->is_altered =
		geteuid() == 0 && (node->is_altered || identity->changes || spec->uid || spec->gid);
}

GPtrArray *device_nodes_find(const struct cdi_edits *edits, const struct identity *identity,
			     GError **error)
{
	g_autoptr(GPtrArray) nodes = g_ptr_array_new_with_free_func(given_node_free);
	ARRAY_FOR_EACH(const struct cdi_device_node, spec, edits->device_nodes) {
		const char *host_path =
			text_is_empty(spec->host_path) ? spec->path : spec->host_path;
		struct given_node *node = add_node(nodes, spec->path, host_path);
		if (!describe_node(node, spec, host_path, error))
			return NULL;
		choose_owner(node, spec, identity);
		if (node->source && is_same_device(node->source, &node->wanted))
			node->tree_fd = tree_copy(AT_FDCWD, node->source, NULL);
	}
	ARRAY_FOR_EACH(const struct cdi_mount, spec, edits->mounts) {
		struct given_node *node = add_node(nodes, spec->container_path, spec->host_path);
		node->is_mount = true;
		if (!is_device(node->wanted.st_mode))
			g_ptr_array_remove_index(nodes, nodes->len - 1);
	}
	return g_steal_pointer(&nodes);
}

static bool needs_placing(const struct given_node *node)
{
	return !node->is_mount && (node->is_altered || !is_same_device(node->path, &node->wanted));
}

/*
 * Hiding
 */

/* `covers` is a strmap from each directory to cover to the names to leave out, joined by "/". */
static void omit(GHashTable **covers, const char *directory, const char *name)
{
	g_autofree char *names = g_strjoin("/", name, strmap_get(*covers, directory), NULL);
	strmap_set(covers, directory, names);
}

static size_t stem_length(const char *name)
{
	size_t length = strlen(name);
	while (length > 0 && g_ascii_isdigit(name[length - 1]))
		length--;
	return length;
}

static bool leads_to(const char *path, const struct stat *file)
{
	struct stat found;
	return path && stat(path, &found) == 0 && found.st_dev == file->st_dev &&
	       found.st_ino == file->st_ino;
}

/* By the file and not by its numbers, since programs choose a device by its name. What is at the
 * path of a node that is still to be placed will be replaced, and so is not given. */
static bool is_given(const GPtrArray *nodes, const struct stat *file)
{
	ARRAY_FOR_EACH(struct given_node, node, nodes)
		if (leads_to(node->source, file) ||
		    (leads_to(node->path, file) && is_same_device(node->path, &node->wanted)))
			return true;
	return false;
}

static void omit_siblings(GHashTable **covers, const GPtrArray *nodes, const char *path,
			  mode_t mode)
{
	g_autofree char *own = NULL;
	g_autofree char *directory = path_find_anchor(path, &own);
	size_t stem = stem_length(own);
	g_auto(GStrv) names = own[stem] ? directory_list(directory, NULL) : NULL;
	STRV_FOR_EACH(name, names) {
		if (stem_length(name) != stem || !name[stem] || strncmp(name, own, stem) != 0)
			continue;
		g_autofree char *sibling = g_build_filename(directory, name, NULL);
		struct stat found;
		if (stat(sibling, &found) == 0 && (found.st_mode & S_IFMT) == (mode & S_IFMT) &&
		    !is_given(nodes, &found))
			omit(covers, directory, name);
	}
}

/* A stand-in for /dev holds a copy of the whole of it, where the node must not open either. */
static bool disable_nodes(const char *directory, char *const *names, GError **error)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	STRV_FOR_EACH(name, names) {
		g_autofree char *path = g_build_filename(directory, name, NULL);
		struct stat about;
		if (!g_hash_table_add(seen, (void *)name) || !g_str_has_prefix(path, "/dev/") ||
		    lstat(path, &about) < 0 || !is_device(about.st_mode))
			continue;
		g_autofd int tree = tree_copy(AT_FDCWD, path, error);
		if (tree < 0 || !tree_attach(tree, AT_FDCWD, path, error) ||
		    !mount_restrict(path, MS_NODEV, false, error))
			return false;
	}
	return true;
}

bool device_nodes_hide_siblings(const GPtrArray *nodes, struct stand_ins *stand_ins, GError **error)
{
	g_autoptr(GHashTable) covers = NULL;
	ARRAY_FOR_EACH(struct given_node, node, nodes) {
		omit_siblings(&covers, nodes, node->path, node->wanted.st_mode);
		if (node->source && !g_str_equal(node->source, node->path))
			omit_siblings(&covers, nodes, node->source, node->wanted.st_mode);
	}
	g_autofree const char **directories = strmap_keys(covers);
	STRV_FOR_EACH(directory, directories) {
		g_auto(GStrv) omitted = g_strsplit(strmap_get(covers, directory), "/", 0);
		if (!disable_nodes(directory, omitted, error))
			return false;
	}
	STRV_FOR_EACH(directory, directories) {
		g_auto(GStrv) omitted = g_strsplit(strmap_get(covers, directory), "/", 0);
		if (!stand_ins_cover(stand_ins, directory, omitted, error))
			return false;
	}
	return true;
}

/*
 * Placing
 */

static bool place_node(const struct given_node *node, GError **error)
{
	g_autofree char *directory = g_path_get_dirname(node->path);
	const struct stat *wanted = &node->wanted;
	if (!directory_make(directory, 0755, error))
		return false;
	bool is_new_fifo = S_ISFIFO(wanted->st_mode) && node->tree_fd < 0;
	if ((wanted->st_rdev || is_new_fifo) &&
	    mknod(node->path, wanted->st_mode, wanted->st_rdev) == 0)
		return ((geteuid() != 0 ||
			 chown(node->path, wanted->st_uid, wanted->st_gid) == 0) &&
			chmod(node->path, wanted->st_mode & 0777) == 0) ||
		       error_from_errno(error, "set the owner of %s", node->path);

	/* Without the right to make nodes, the host's own will do. */
	if (node->tree_fd < 0 || mknod(node->path, S_IFREG | 0600, 0) < 0)
		return error_from_errno(error, "create the device node %s", node->path);
	return tree_attach(node->tree_fd, AT_FDCWD, node->path, error);
}

bool device_nodes_place(const GPtrArray *nodes, struct stand_ins *stand_ins, GError **error)
{
	ARRAY_FOR_EACH(struct given_node, node, nodes)
		if (needs_placing(node) && (!stand_ins_make_room(stand_ins, node->path, error) ||
					    !place_node(node, error)))
			return false;
	return true;
}
