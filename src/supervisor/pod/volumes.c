/* A manifest speaks of kubelet's directory, which here is berth's root. Moving the host's side of a
 * mount is not enough, since calls name paths under the root: so a mount through which a driver
 * reaches those paths is made a second time, at its path on the host. Only that one then shows the
 * volumes' mounts: some drivers count them, and will not unstage a disk that they see twice.
 *
 * What is mounted inside a Bidirectional mount also appears on the host, and stays there when the
 * container ends. So a mount is left out if one around it already shows the same directory, and
 * nothing propagates out of a directory in which the engine would cover the host's own files. */
#include "supervisor/pod/volumes.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "os/file.h"

#define DEFAULT_FILE_MODE "0644"

/* The engine mounts things of the container's own in these, such as /dev/shm and /etc/hosts. */
static char *const engines_own[] = {"/dev", "/etc", "/proc", "/sys", NULL};

/* Under the root, the paths that calls name are in these. */
static char *const volume_directories[] = {"/pods", "/plugins/kubernetes.io", NULL};

/* What follows the directory in a path at or under it, or else NULL. */
static const char *path_after(const char *path, const char *directory)
{
	size_t length = directory ? strlen(directory) : 0;
	return directory && g_str_has_prefix(path, directory) &&
			       (!path[length] || path[length] == '/')
		       ? path + length
		       : NULL;
}

static bool is_in_root(const struct volume_context *context, const struct pod_volume *volume)
{
	g_autofree char *path =
		volume->host_path ? g_canonicalize_filename(volume->host_path, "/") : NULL;
	return path && path_after(path, context->around->root_alias);
}

char *volume_source(const struct volume_context *context, const struct pod_volume *volume)
{
	const struct launch_env *around = context->around;
	if (!volume->host_path)
		return g_build_filename(volume->empty_dir ? context->pod_directory
							  : context->files_directory,
					volume->name, NULL);

	g_autofree char *path = g_canonicalize_filename(volume->host_path, "/");
	const char *rest = path_after(path, around->root_alias);
	if (rest)
		return g_strconcat(around->root, rest, NULL);
	rest = path_after(path, STANDARD_CDI_DIRECTORY) ?: path_after(path, "/run/cdi");
	if (rest && around->cdi_directory)
		return g_strconcat(around->cdi_directory, rest, NULL);
	return g_steal_pointer(&path);
}

static bool give_to_fs_group(const struct pod_spec *pod, const char *path, GError **error)
{
	return !pod->fs_group || lchown(path, -1, g_ascii_strtoull(pod->fs_group, NULL, 10)) == 0 ||
	       error_from_errno(error, "give %s to group %s", path, pod->fs_group);
}

/* The mode holds whatever the umask. */
static bool make_directory(const char *path, mode_t mode, GError **error)
{
	if (g_file_test(path, G_FILE_TEST_EXISTS))
		return true;
	g_autofree char *parent = g_path_get_dirname(path);
	return make_directory(parent, 0755, error) && directory_make(path, mode, error) &&
	       (chmod(path, mode) == 0 || error_from_errno(error, "set the mode of %s", path));
}

static bool write_decoded(const char *path, const char *base64, mode_t mode, GError **error)
{
	size_t size_bytes;
	g_autofree char *bytes = (char *)g_base64_decode(base64, &size_bytes);
	g_autoptr(GError) failure = NULL;
	return g_file_set_contents_full(path, bytes, (gssize)size_bytes,
					G_FILE_SET_CONTENTS_CONSISTENT, (int)mode, &failure) ||
	       error_set(error, ERROR_FAILED, "%s", failure->message);
}

/* One pass over the files that the inputs call for. */
struct file_pass {
	const struct volume_context *context;
	bool writes;
	GHashTable *paths; /* a set, which gains each file's; or NULL */
};

static bool visit_file(const struct file_pass *pass, const struct pod_volume *volume,
		       const struct pod_file *file, const char *text, bool is_base64,
		       GError **error)
{
	const struct pod_spec *pod = pass->context->spec->pod;
	if (!pod_path_is_inside(file->path) || g_str_equal(file->path, "."))
		return error_set(error, ERROR_INVALID, "key \"%s\" cannot be the name of a file",
				 file->path);
	g_autofree char *path =
		g_build_filename(pass->context->files_directory, volume->name, file->path, NULL);
	if (pass->paths)
		g_hash_table_add(pass->paths, g_canonicalize_filename(path, "/"));
	if (!pass->writes)
		return true;

	g_autofree char *parent = g_path_get_dirname(path);
	const char *octal = file->mode ?: volume->default_mode;
	mode_t mode = g_ascii_strtoull(octal ?: DEFAULT_FILE_MODE, NULL, 8);
	if (pod->fs_group)
		mode |= 0440;
	return make_directory(parent, 0755, error) &&
	       (is_base64 ? write_decoded(path, text, mode, error)
			  : file_write(path, text, mode, FILE_VOLATILE, error)) &&
	       give_to_fs_group(pod, path, error) &&
	       (chmod(path, mode) == 0 || error_from_errno(error, "set the mode of %s", path));
}

static bool visit_source(const struct file_pass *pass, const struct pod_volume *volume,
			 const struct pod_file_source *source, GError **error)
{
	const struct volume_context *context = pass->context;
	json_t *input = pod_input(context->inputs, &source->from), *value;
	ARRAY_FOR_EACH(const struct pod_file, item, source->items) {
		g_autofree char *text =
			item->field ? pod_field(context->spec->pod, context->place, item->field, 0)
				    : g_strdup(json_get_string(input, item->key));
		g_autofree char *binary_key = g_strconcat(item->key ?: "", BINARY_KEY_SUFFIX, NULL);
		const char *found = text ?: json_get_string(input, binary_key);
		if (found && !visit_file(pass, volume, item, found, !text, error))
			return false;
	}
	if (schema_list_length(source->items) > 0)
		return true;

	const char *key;
	json_object_foreach(input, key, value) {
		bool is_base64 =
			source->from.config_map && g_str_has_suffix(key, BINARY_KEY_SUFFIX);
		g_autofree char *name = g_strndup(key, is_base64 ? strcspn(key, ":") : strlen(key));
		if (!visit_file(pass, volume, &(struct pod_file){.path = name},
				json_string_value(value), is_base64, error))
			return false;
	}
	return true;
}

static bool visit_files(const struct file_pass *pass, GError **error)
{
	const struct volume_context *context = pass->context;
	ARRAY_FOR_EACH(const struct pod_mount, mount, context->spec->container->mounts) {
		const struct pod_volume *volume =
			pod_find_volume(context->spec->pod, mount->volume);
		ARRAY_FOR_EACH(const struct pod_file_source, source, volume->files)
			if (!visit_source(pass, volume, source, error))
				return error_prefix(error, "volume %s", volume->name);
	}
	return true;
}

/* It goes by the inputs and not by the directory, where the engine may have made mount points. */
bool volumes_update_files(const struct volume_context *context, const json_t *earlier,
			  GError **error)
{
	struct volume_context before = *context;
	before.inputs = earlier;
	g_autoptr(GHashTable) had = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) has = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	if (!visit_files(&(struct file_pass){&before, .paths = had}, error) ||
	    !visit_files(&(struct file_pass){context, .writes = true, has}, error))
		return false;
	HASH_FOR_EACH(const char, path, had)
		if (!g_hash_table_contains(has, path) && !file_remove(path, error))
			return false;
	return true;
}

static bool prepare_host_path(const char *path, enum host_path_type type, GError **error)
{
	static const mode_t formats[] = {
		[HOST_PATH_DIRECTORY_OR_CREATE] = S_IFDIR,
		[HOST_PATH_DIRECTORY] = S_IFDIR,
		[HOST_PATH_FILE_OR_CREATE] = S_IFREG,
		[HOST_PATH_FILE] = S_IFREG,
		[HOST_PATH_SOCKET] = S_IFSOCK,
		[HOST_PATH_CHAR_DEVICE] = S_IFCHR,
		[HOST_PATH_BLOCK_DEVICE] = S_IFBLK,
	};
	struct stat file;
	if (stat(path, &file) == 0)
		return type == HOST_PATH_ANY || (file.st_mode & S_IFMT) == formats[type] ||
		       error_set(error, ERROR_INVALID, "%s on this host is not of the type %s",
				 path, host_path_type_names[type]);
	if (errno != ENOENT)
		return error_from_errno(error, "look at %s", path);
	/* Kubernetes' runtimes make a directory for a path of no type too. */
	if (type == HOST_PATH_ANY || type == HOST_PATH_DIRECTORY_OR_CREATE)
		return make_directory(path, 0755, error);
	if (type != HOST_PATH_FILE_OR_CREATE)
		return error_set(error, ERROR_NOT_FOUND, "this host has no %s, of the type %s",
				 path, host_path_type_names[type]);
	g_autofd int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
	return fd >= 0 || error_from_errno(error, "create %s", path);
}

static bool prepare_volume(const struct volume_context *context, const struct pod_volume *volume,
			   const char *source, GError **error)
{
	const struct pod_spec *pod = context->spec->pod;
	if (volume->empty_dir)
		return directory_make(context->pod_directory, 0700, error) &&
		       make_directory(source, pod->fs_group ? 02777 : 0777, error) &&
		       give_to_fs_group(pod, source, error);
	if (!volume->host_path)
		return make_directory(source, 0755, error);
	/* kubelet would have made some that berth has no use for. */
	bool is_kubelets = volume->type == HOST_PATH_DIRECTORY && is_in_root(context, volume);
	return prepare_host_path(source, is_kubelets ? HOST_PATH_DIRECTORY_OR_CREATE : volume->type,
				 error);
}

/* Adds a copy, unless something is mounted there already. */
static void add_mount(GPtrArray **mounts, const struct image_mount *mount)
{
	ARRAY_FOR_EACH(const struct image_mount, other, *mounts)
		if (g_str_equal(other->target, mount->target))
			return;
	schema_list_add(mounts, schema_copy(&image_mount_schema, mount));
}

/* Whether the nearest mount around this one shows the same there, in both directions. */
static bool is_redundant(const GPtrArray *mounts, const struct image_mount *mount)
{
	const struct image_mount *outer = NULL;
	ARRAY_FOR_EACH(const struct image_mount, other, mounts)
		if (other != mount && path_after(mount->target, other->target) &&
		    (!outer || strlen(other->target) > strlen(outer->target)))
			outer = other;
	return outer && outer->propagation == PROPAGATION_BIDIRECTIONAL && !outer->hides_mounts &&
	       outer->read_only == mount->read_only &&
	       !g_strcmp0(path_after(mount->source, outer->source),
			  path_after(mount->target, outer->target));
}

static bool shows_volumes_twice(const struct image_mount *mount, const char *root)
{
	const char *rest = path_after(mount->source, root);
	if (!rest || mount->propagation != PROPAGATION_BIDIRECTIONAL ||
	    g_str_equal(mount->source, mount->target))
		return false;
	STRV_FOR_EACH(directory, volume_directories)
		if (path_after(directory, rest) || path_after(rest, directory))
			return true;
	return false;
}

static bool prepare_mount(const struct volume_context *context, const struct pod_mount *mount,
			  const struct pod_variables *variables, GPtrArray **mounts,
			  GPtrArray **aliases, GError **error)
{
	const struct pod_volume *volume = pod_find_volume(context->spec->pod, mount->volume);
	g_autofree char *top = volume_source(context, volume);
	g_autofree char *sub_path = pod_expand(mount->sub_path ?: "", variables, NULL);
	if (strstr(sub_path, "$("))
		return error_set(
			error, ERROR_INVALID,
			"subPath \"%s\" has a variable with no value, or one from a secret",
			mount->sub_path);
	if (*sub_path && (!pod_path_is_inside(sub_path) || strchr(sub_path, ':')))
		return error_set(error, ERROR_INVALID, "\"%s\" cannot be a subPath", sub_path);
	g_autofree char *source = g_canonicalize_filename(sub_path, top);
	if (!prepare_volume(context, volume, top, error) ||
	    !make_directory(source, volume->empty_dir ? 0777 : 0755, error))
		return false;

	g_autofree char *target = g_canonicalize_filename(mount->path, "/");
	struct image_mount made = {source, target, mount->read_only || volume->files,
				   mount->propagation};
	if (made.propagation == PROPAGATION_BIDIRECTIONAL && strv_contains(engines_own, target))
		made.propagation = PROPAGATION_HOST_TO_CONTAINER;
	add_mount(mounts, &made);
	made.target = source;
	if (is_in_root(context, volume) && (mount->propagation != PROPAGATION_NONE ||
					    path_after(target, context->around->root_alias)))
		add_mount(aliases, &made);
	return true;
}

bool volumes_prepare(const struct volume_context *context, const struct pod_variables *variables,
		     GPtrArray **mounts, GError **error)
{
	GPtrArray *aliases = NULL;
	bool prepared = visit_files(&(struct file_pass){context, .writes = true}, error);
	ARRAY_FOR_EACH(const struct pod_mount, mount, context->spec->container->mounts) {
		if (prepared && !prepare_mount(context, mount, variables, mounts, &aliases, error))
			prepared = error_prefix(error, "volume %s", mount->volume);
	}
	ARRAY_FOR_EACH(struct image_mount, alias, aliases) {
		add_mount(mounts, alias);
		schema_free(&image_mount_schema, alias);
	}
	g_clear_pointer(&aliases, g_ptr_array_unref);
	ARRAY_FOR_EACH(struct image_mount, mount, *mounts)
		mount->hides_mounts = shows_volumes_twice(mount, context->around->root);

	for (guint i = schema_list_length(*mounts); i-- > 0;)
		if (is_redundant(*mounts, (*mounts)->pdata[i]))
			schema_list_remove(&image_mount_schema, *mounts, (*mounts)->pdata[i]);
	return prepared;
}
