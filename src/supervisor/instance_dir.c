#include "supervisor/instance_dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "os/file.h"

#define INSTANCE_DIR_DIRECTORY "supervised"
#define MAX_TREE_DEPTH 64

char **instance_dir_list(const char *root)
{
	g_autofree char *directory = g_build_filename(root, INSTANCE_DIR_DIRECTORY, NULL);
	return directory_list(directory, NULL);
}

char *instance_dir_of_pod(const char *root, const char *pod_id)
{
	return g_strdup_printf("%s/" INSTANCE_DIR_DIRECTORY "/pod.%s", root, pod_id);
}

/* A mount point gives EBUSY, whether or not it is empty, and so is never entered. */
static void remove_tree_at(int parent, const char *name, int depth)
{
	if (unlinkat(parent, name, AT_REMOVEDIR) == 0)
		return;
	if (errno == ENOTDIR) {
		unlinkat(parent, name, 0);
		return;
	}
	if (errno != ENOTEMPTY || depth >= MAX_TREE_DEPTH)
		return;

	int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	if (!directory) {
		fd_clear(&fd);
		return;
	}
	for (const struct dirent *entry; (entry = readdir(directory));)
		if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
			remove_tree_at(fd, entry->d_name, depth + 1);
	closedir(directory);
	unlinkat(parent, name, AT_REMOVEDIR);
}

void instance_dir_remove_tree(const char *path)
{
	remove_tree_at(AT_FDCWD, path, 0);
}

void instance_dir_init(struct instance_dir *instance_dir, const char *root, const char *id,
		       const char *socket_name)
{
	char *directory = g_build_filename(root, INSTANCE_DIR_DIRECTORY, id, NULL);
	*instance_dir = (struct instance_dir){
		.directory = directory,
		.socket = socket_name ? g_build_filename(directory, socket_name, NULL) : NULL,
		.record = g_build_filename(directory, "process.json", NULL),
		.log = g_build_filename(directory, "log", NULL),
		.digests = g_build_filename(directory, "digests", NULL),
		.secrets = g_build_filename(directory, "secrets", NULL),
		.credentials = g_build_filename(directory, "credentials", NULL),
		.inputs = g_build_filename(directory, "inputs.json", NULL),
		.files = g_build_filename(directory, "files", NULL),
		.auth = g_build_filename(directory, "auth.json", NULL),
		.image = g_build_filename(directory, "image", NULL),
		.pid = g_build_filename(directory, "pid", NULL),
		.monitor_pid = g_build_filename(directory, "monitor-pid", NULL),
	};
}

void instance_dir_clear(struct instance_dir *instance_dir)
{
	g_free(instance_dir->directory);
	g_free(instance_dir->socket);
	g_free(instance_dir->record);
	g_free(instance_dir->log);
	g_free(instance_dir->digests);
	g_free(instance_dir->secrets);
	g_free(instance_dir->credentials);
	g_free(instance_dir->inputs);
	g_free(instance_dir->files);
	g_free(instance_dir->auth);
	g_free(instance_dir->image);
	g_free(instance_dir->pid);
	g_free(instance_dir->monitor_pid);
}

/* berth-launch renames a full log to this. */
static char *older_log(const struct instance_dir *instance_dir)
{
	return g_strconcat(instance_dir->log, ".1", NULL);
}

bool instance_dir_prepare(const struct instance_dir *instance_dir, GError **error)
{
	instance_dir_remove_secrets(instance_dir);
	return directory_make(instance_dir->directory, 0700, error) &&
	       (!instance_dir->socket || file_remove(instance_dir->socket, error));
}

bool instance_dir_write_secret(const struct instance_dir *instance_dir, const char *name,
			       GHashTable *values, GError **error)
{
	g_autofree char *directory = g_build_filename(instance_dir->secrets, name, NULL);
	if (!directory_make(directory, 0700, error))
		return false;

	g_autofree const char **keys = strmap_keys(values);
	STRV_FOR_EACH(key, keys) {
		if (!*key || strchr(key, '/') || g_str_equal(key, ".") || g_str_equal(key, ".."))
			return error_set(error, ERROR_INVALID,
					 "key \"%s\" of secret %s cannot be the name of a file",
					 key, name);
		g_autofree char *path = g_build_filename(directory, key, NULL);
		if (!file_write(path, strmap_get(values, key), 0600, FILE_VOLATILE, error))
			return false;
	}
	return true;
}

void instance_dir_remove_secrets(const struct instance_dir *instance_dir)
{
	instance_dir_remove_tree(instance_dir->secrets);
	instance_dir_remove_tree(instance_dir->files);
}

void instance_dir_remove_log(const struct instance_dir *instance_dir)
{
	g_autofree char *older = older_log(instance_dir);
	file_remove(instance_dir->log, NULL);
	file_remove(older, NULL);
}

void instance_dir_remove(const struct instance_dir *instance_dir)
{
	instance_dir_remove_secrets(instance_dir);
	instance_dir_remove_tree(instance_dir->credentials);
	instance_dir_remove_log(instance_dir);
	if (instance_dir->socket)
		file_remove(instance_dir->socket, NULL);
	const char *const paths[] = {
		instance_dir->record,      instance_dir->digests,   instance_dir->inputs,
		instance_dir->auth,        instance_dir->image,     instance_dir->pid,
		instance_dir->monitor_pid, instance_dir->directory, NULL};
	STRV_FOR_EACH(path, paths)
		file_remove(path, NULL);
}

/* Puts the end of a file before `text`, which grows to max_bytes at most. */
static void prepend_tail(GString *text, const char *path, size_t max_bytes)
{
	g_autofd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	off_t size_bytes = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
	off_t wanted_bytes = MIN(size_bytes, (off_t)(max_bytes - text->len));
	if (wanted_bytes <= 0)
		return;

	g_autofree char *bytes = g_malloc(wanted_bytes);
	ssize_t got_bytes = pread(fd, bytes, wanted_bytes, size_bytes - wanted_bytes);
	if (got_bytes > 0)
		g_string_prepend_len(text, bytes, got_bytes);
}

char *instance_dir_read_log(const struct instance_dir *instance_dir, size_t max_lines,
			    size_t max_bytes)
{
	g_autoptr(GString) text = g_string_new(NULL);
	g_autofree char *older = older_log(instance_dir);
	prepend_tail(text, instance_dir->log, max_bytes);
	prepend_tail(text, older, max_bytes);
	if (text->len > 0 && text->str[text->len - 1] == '\n')
		g_string_truncate(text, text->len - 1);

	size_t start = text->len;
	for (size_t lines = 0; start > 0; start--) {
		char *byte = &text->str[start - 1];
		if (*byte == '\n' && ++lines >= max_lines)
			break;
		if (*byte == '\0')
			*byte = ' ';
	}
	return g_strdup(text->str + start);
}

off_t instance_dir_log_size(const struct instance_dir *instance_dir)
{
	struct stat file;
	return lstat(instance_dir->log, &file) == 0 ? file.st_size : 0;
}
