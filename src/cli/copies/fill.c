#include "cli/copies/fill.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/each.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "cli/copies/helper.h"
#include "cli/copies/hold.h"
#include "cli/framework/output.h"
#include "os/file.h"

static json_t *send_commit(struct hold *hold, struct cli *cli, const char *query, GError **error)
{
	hold_close_volumes(hold);
	g_autofree char *path = g_strconcat(hold->path, "/commit", query, NULL);
	struct request request = {"POST", path, .waits = true, .progress_path = hold->path,
				  .timeout_ms = hold_timeout_ms(cli)};
	return client_call_patiently(cli, &request, error);
}

/* A class may give every volume the same directory of a share. What is there is somebody's, so the
 * volume must not be deleted either. */
static bool check_empty(struct hold *hold, struct cli *cli, const struct held_volume *volume,
			GError **error)
{
	g_auto(GStrv) names = volume->block ? NULL : directory_list(volume->path, error);
	if (!names)
		return volume->block;
	STRV_FOR_EACH(name, names) {
		if (g_str_equal(name, "lost+found") || g_str_equal(name, ".snapshot") ||
		    g_str_equal(name, ".zfs"))
			continue;
		json_auto_t *reply = send_commit(hold, cli, "?deregister=true", NULL);
		return error_set(
			error, ERROR_CONFLICT,
			"the driver's new volume is not empty: it has %s. Do its parameters "
			"name a directory that is in use?",
			name);
	}
	/* Untold, the daemon errs on the side of leaving the directory. */
	g_autofree char *path = g_strconcat(hold->path, "/found-empty", NULL);
	json_decref(client_call_patiently(cli, &(struct request){"POST", path}, NULL));
	return true;
}

static char *find_uid(struct cli *cli, const char *name, json_t **volume, GError **error)
{
	g_autofree char *path = client_path(cli, "volumes", name, error);
	*volume = path ? client_call_patiently(cli, &(struct request){"GET", path}, error) : NULL;
	return g_strdup(json_get_string(*volume, "uid"));
}

/* If the reply is lost with the daemon, the volume under `name` tells what came of it. */
static json_t *commit(struct hold *hold, struct cli *cli, const struct held_volume *volume,
		      const char *name, GError **error)
{
	if ((volume->block ? fsync(volume->fd) : syncfs(volume->fd)) < 0)
		return error_from_errno(error, "write to the new volume");
	json_auto_t *before = NULL, *after = NULL;
	g_autofree char *uid = find_uid(cli, volume->name, &before, error);
	if (!uid)
		return NULL;

	g_autoptr(GError) failure = NULL;
	json_t *reply = send_commit(hold, cli, "", &failure);
	if (reply)
		return reply;
	g_autofree char *present_uid = find_uid(cli, name, &after, NULL);
	if (text_equal(present_uid, uid) && !json_object_get(after, "holder"))
		return g_steal_pointer(&after);
	g_propagate_error(error, g_steal_pointer(&failure));
	return NULL;
}

bool fill_new_volume(struct cli *cli, const char *name, const json_t *spec, fill_fn *fn, void *data,
		     GError **error)
{
	struct hold hold = {0};
	json_auto_t *reply = NULL;
	if (hold_acquire(&hold, cli, "fill",
			 json_pack("{s{so sO}}", "fill", "name", json_text(name), "spec", spec),
			 error)) {
		const struct held_volume *volume = hold_volume(&hold, 0);
		if (check_empty(&hold, cli, volume, error) &&
		    fn(cli, volume->path, volume->block, data, error))
			reply = commit(&hold, cli, volume, name, error);
		else
			g_prefix_error(error, "volume %s was not created: ", name);
	}
	hold_clear(&hold, cli);
	return reply && output_result(cli, reply, "volume %s created", name);
}

json_t *fill_replacement(struct cli *cli, const char *name, const json_t *spec, GError **error)
{
	struct hold hold = {0};
	json_t *reply = NULL;
	if (hold_acquire(&hold, cli, "move",
			 json_pack("{s{so sO}}", "fill", "replaces", json_text(name), "spec", spec),
			 error)) {
		const struct held_volume *old = hold_volume(&hold, 0),
					 *fresh = hold_volume(&hold, 1);
		if (check_empty(&hold, cli, fresh, error) &&
		    helper_copy(old->path, fresh->path, error))
			reply = commit(&hold, cli, fresh, name, error);
		else
			g_prefix_error(error, "volume %s was not moved: ", name);
	}
	hold_clear(&hold, cli);
	return reply;
}

static bool extract(struct cli *cli, const char *path, bool block, void *helper, GError **error)
{
	return helper_extract(helper, path, error);
}

/* The archive is opened first, so that a wrong one costs no volume, and an image gives the size. */
static bool fill_from_archive(struct cli *cli, const char *name, json_t *spec, GError **error)
{
	const char *file = cli_text(cli, "from-archive");
	bool is_input = g_str_equal(file, "-");
	g_autofd int fd = is_input ? dup(STDIN_FILENO) : open(file, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_from_errno(error, "open %s", file);
	struct stat about;
	if (fstat(fd, &about) == 0 && S_ISDIR(about.st_mode))
		return usage_error(cli, error, "%s is a directory; use --from-dir", file);
	if (isatty(fd))
		return usage_error(cli, error, "an archive cannot be read from a terminal");

	int64_t image_bytes;
	g_autoptr(helper_t) helper = helper_open_archive(fd, &image_bytes, error);
	if (!helper)
		return error_prefix(error, "%s", is_input ? "standard input" : file);
	if (image_bytes < 0 && cli_has(cli, "block"))
		return error_set(error, ERROR_INVALID,
				 "the archive holds files, and a block volume needs an image");
	if (image_bytes >= 0)
		json_object_set_new(spec, "block", json_true());
	if (image_bytes > 0 && !cli_has(cli, "size"))
		json_object_set_new(spec, "size", json_integer(image_bytes));
	return fill_new_volume(cli, name, spec, extract, helper, error);
}

static bool copy_directory(struct cli *cli, const char *path, bool block, void *from,
			   GError **error)
{
	return helper_copy(from, path, error);
}

static bool fill_from_directory(struct cli *cli, const char *name, json_t *spec, GError **error)
{
	const char *directory = cli_text(cli, "from-dir");
	if (!cli_check_exclusive(cli, "from-dir", "block", error))
		return false;
	g_autofd int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return error_from_errno(error, "open the directory %s", directory);
	return fill_new_volume(cli, name, spec, copy_directory, (char *)directory, error);
}

bool fill_is_asked_for(const struct cli *cli)
{
	return cli_has(cli, "from-archive") || cli_has(cli, "from-dir");
}

bool fill_from_flags(struct cli *cli, const char *name, json_t *spec, GError **error)
{
	static const char *const others[] = {"from-dir", "from-snapshot", "from-volume", NULL};
	const char *own = cli_has(cli, "from-archive") ? "from-archive" : "from-dir";
	STRV_FOR_EACH(other, others)
		if (!g_str_equal(own, other) && !cli_check_exclusive(cli, own, other, error))
			return false;
	return cli_has(cli, "from-archive") ? fill_from_archive(cli, name, spec, error)
					    : fill_from_directory(cli, name, spec, error);
}
