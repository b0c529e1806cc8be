#include "cli/copies/hold.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "cli/framework/progress.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/mountpoint.h"
#include "os/socket.h"

#define TIDY_TIMEOUT_MS 10000
#define TIDY_POLL_MS 10

int64_t hold_timeout_ms(const struct cli *cli)
{
	return cli_has(cli, "timeout") ? 0 : CLIENT_NO_TIMEOUT;
}

/* The daemon's mounts do not reach a private namespace, such as that of a `berth run`. The bare
 * directory would pass for an empty volume. */
static char *reach(const struct cli *cli, const char *path, GError **error)
{
	struct mountpoint here;
	if (mountpoint_look(path, &here, NULL) && here.mounted)
		return g_strdup(path);

	g_autofree char *socket_path = g_build_filename(cli->root, "berth.sock", NULL);
	g_autofd int fd = socket_connect(socket_path, SOCK_NONBLOCK, error);
	if (fd < 0)
		return NULL;
	struct ucred daemon = {0};
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &daemon, &(socklen_t){sizeof(daemon)});
	return g_strdup_printf("/proc/%d/root%s", daemon.pid, path);
}

static void held_volume_clear(void *data)
{
	struct held_volume *volume = data;
	fd_clear(&volume->fd);
	g_free(volume->name);
	g_free(volume->path);
}

static bool open_volumes(struct hold *hold, const struct cli *cli, const json_t *workload,
			 GError **error)
{
	size_t index;
	json_t *given;
	json_array_foreach(json_object_get(workload, "volumes"), index, given) {
		struct held_volume volume = {
			g_strdup(json_get_string(given, "name")),
			reach(cli, json_get_string(given, "path") ?: "", error),
			json_is_true(json_object_get(given, "block")), -1};
		if (volume.path && (volume.fd = open(volume.path, O_RDONLY | O_CLOEXEC)) < 0)
			error_store_errno(error, "open volume %s at %s", volume.name, volume.path);
		g_array_append_val(hold->volumes, volume);
		if (volume.fd < 0)
			return false;
	}
	return true;
}

bool hold_acquire(struct hold *hold, struct cli *cli, const char *purpose, json_t *wants,
		  GError **error)
{
	json_auto_t *body = wants;
	json_object_set_new(body, "holder",
			    json_pack("{ss si}", "type", "process", "pid", getpid()));
	g_autofree char *name =
		g_strdup_printf("%s-%08x%04x", purpose, g_random_int(), g_random_int() >> 16);
	hold->fills = json_object_get(body, "fill");
	hold->volumes = g_array_new(false, false, sizeof(struct held_volume));
	g_array_set_clear_func(hold->volumes, held_volume_clear);
	if (!client_check_daemon(cli, error) ||
	    !(hold->path = client_path(cli, "workloads", name, error)))
		return false;

	struct request request = {"PUT",
				  hold->path,
				  body,
				  .waits = true,
				  .progress_path = hold->path,
				  .timeout_ms = hold_timeout_ms(cli)};
	bool is_shown = progress_is_visible();
	if (is_shown)
		progress_show(hold->fills ? "the new volume" : "a consistent copy");
	json_auto_t *workload = client_call_patiently(cli, &request, error);
	if (is_shown)
		progress_erase();
	hold->uid = g_strdup(json_get_string(workload, "uid"));
	return workload && open_volumes(hold, cli, workload, error);
}

const struct held_volume *hold_volume(const struct hold *hold, guint index)
{
	return &g_array_index(hold->volumes, struct held_volume, index);
}

bool hold_check(const struct hold *hold, struct cli *cli, GError **error)
{
	g_autoptr(GError) failure = NULL;
	json_auto_t *workload =
		client_call_patiently(cli, &(struct request){"GET", hold->path}, &failure);
	if (!workload && !error_is(failure, ERROR_NOT_FOUND)) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return false;
	}
	return (workload && !text_equal(json_get_string(workload, "state"), "releasing")) ||
	       error_set(error, ERROR_CONFLICT,
			 "the volume was taken away while it was read, so the copy may be torn");
}

void hold_close_volumes(struct hold *hold)
{
	for (guint i = 0; hold->volumes && i < hold->volumes->len; i++)
		fd_clear(&g_array_index(hold->volumes, struct held_volume, i).fd);
}

static bool is_in_the_way(const struct hold *hold, struct cli *cli, const char *collection,
			  const char *name)
{
	g_autofree char *path = client_path(cli, collection, name, NULL);
	struct request request = {"GET", path, .timeout_ms = TIDY_TIMEOUT_MS};
	json_auto_t *object = path ? client_call(cli, &request, NULL) : NULL;
	/* The built-in driver's copy is in nobody's way, and takes long to delete. Another driver
	 * may refuse to delete its source meanwhile. */
	if (!hold->fills && text_equal(json_get_string(object, "driver"), "local") &&
	    text_equal(json_get_string(object, "state"), "deleting"))
		return false;
	const json_t *holder =
		json_object_get(object, "holder") ?: json_object_get(object, "reservedBy");
	return holder && text_equal(json_get_string(holder, "uid"), hold->uid);
}

/* The daemon would see to it anyway, but the user's next command should find it done. */
static void tidy_up(const struct hold *hold, struct cli *cli)
{
	int64_t deadline_ms = clock_now_ms() + TIDY_TIMEOUT_MS;
	struct request release = {"DELETE", hold->path, .waits = true,
				  .timeout_ms = TIDY_TIMEOUT_MS};
	json_auto_t *reply = client_call(cli, &release, NULL);
	for (guint i = 0; reply && i < hold->volumes->len; i++) {
		const char *name = hold_volume(hold, i)->name;
		while (clock_now_ms() < deadline_ms &&
		       (is_in_the_way(hold, cli, "volumes", name) ||
			is_in_the_way(hold, cli, "snapshots", name)))
			g_usleep(TIDY_POLL_MS * 1000);
	}
}

void hold_clear(struct hold *hold, struct cli *cli)
{
	hold_close_volumes(hold);
	if (hold->uid)
		tidy_up(hold, cli);
	g_clear_pointer(&hold->volumes, g_array_unref);
	g_free(hold->path);
	g_free(hold->uid);
}
