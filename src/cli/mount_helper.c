/* The daemon makes the bind, and releases the workload when the bind goes. There is no helper for
 * umount: a bind has the type of the filesystem that it shows, so none would be run. */
#include "cli/mount_helper.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>

#include "base/each.h"
#include "base/file.h"
#include "base/json.h"
#include "base/name.h"
#include "base/text.h"
#include "base/tree.h"
#include "cli/client.h"
#include "cli/output.h"
#include "cli/parse.h"

#define MOUNT_STATUS_USAGE 1
#define MOUNT_STATUS_FAILED 32
#define NAME_PATH_MAX_BYTES 64

struct mount_call {
	const char *source;
	char *volume;
	const char *path;
	char **options;
	bool sloppy;
	bool fake;
	bool read_only;
	unsigned long restrictions; /* MS_NOSUID and the like */
	char **as_flags;            /* a command line of berth's with the same daemon and timeout */
};

/* mount(8) and systemd act on these themselves, or they are the default. */
static const char *const ignored_options[] = {
	"defaults", "_netdev", "nofail", "auto", "noauto", "suid", "dev", "exec", "nouser", NULL,
};

static const struct {
	const char *name;
	unsigned long flag;
} restrictions[] = {{"nosuid", MS_NOSUID}, {"nodev", MS_NODEV}, {"noexec", MS_NOEXEC}};

static bool read_option(struct mount_call *call, const char *option, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(restrictions); i++) {
		if (strcmp(option, restrictions[i].name) == 0) {
			call->restrictions |= restrictions[i].flag;
			return true;
		}
	}
	if (strcmp(option, "ro") == 0 || strcmp(option, "rw") == 0) {
		call->read_only = strcmp(option, "ro") == 0;
	} else if (g_str_has_prefix(option, "root=") || g_str_has_prefix(option, "namespace=") ||
		   g_str_has_prefix(option, "timeout=")) {
		g_autofree char *flag = g_strconcat("--", option, NULL);
		strv_append(&call->as_flags, flag);
	} else if (*option && !call->sloppy && !g_str_has_prefix(option, "x-") &&
		   !g_strv_contains(ignored_options, option)) {
		/* Only the name: the value may be a password that was meant for the driver. */
		return error_set(
			error, ERROR_INVALID,
			"there is no option \"%.*s\"; a filesystem's options belong to the "
			"volume (berth volume create --mount-option)",
			(int)strcspn(option, "="), option);
	}
	return true;
}

/* Only what could lead there is resolved: any other entry may be a mount that hangs. */
static bool leads_to(const char *name, const char *path)
{
	g_autofree char *base = g_path_get_basename(path);
	g_autofree char *link = g_file_read_link(name, NULL);
	g_autofree char *real = link || strcmp(name, base) == 0 ? realpath(name, NULL) : NULL;
	return text_equal(real, path);
}

/* If the working directory has a file with the volume's name, mount(8) passes that file's real path
 * instead. At boot, "media" becomes "/media". */
static char *restore_name(const char *source, GError **error)
{
	g_auto(GStrv) names = *source == '/' ? directory_list(".", NULL) : NULL;
	const char *found = NULL;
	STRV_FOR_EACH(name, names) {
		if (!leads_to(name, source))
			continue;
		if (found)
			return error_set(error, ERROR_INVALID,
					 "mount took the volume's name for the path %s, so it "
					 "could be %s or %s; "
					 "use mount --no-canonicalize",
					 source, found, name);
		found = name;
	}
	return g_strdup(found ?: source);
}

static bool read_call(struct mount_call *call, char **arguments, GError **error)
{
	for (char **next = arguments; *next; next++) {
		if (strcmp(*next, "-o") == 0 && next[1]) {
			g_strfreev(call->options);
			call->options = g_strsplit(*++next, ",", 0);
		} else if (strcmp(*next, "-t") == 0 && next[1]) {
			next++;
		} else if (**next == '-' && strspn(*next + 1, "sfnv") == strlen(*next + 1)) {
			call->sloppy |= strchr(*next, 's') != NULL;
			call->fake |= strchr(*next, 'f') != NULL;
		} else if (**next != '-' && !call->path) {
			*(call->source ? &call->path : &call->source) = *next;
		} else {
			return error_set(error, ERROR_INVALID,
					 MOUNT_HELPER_NAME " does not take %s", *next);
		}
	}
	if (!call->path)
		return error_set(error, ERROR_INVALID,
				 "usage: mount -t berth [-o OPTIONS] VOLUME PATH");
	STRV_FOR_EACH(option, call->options)
		if (!read_option(call, option, error))
			return false;
	call->volume = restore_name(call->source, error);
	return call->volume && name_check("volume", call->volume, error);
}

/* The same for the same path, which is what lets a mount be repeated. */
static char *name_workload(const char *path)
{
	g_autofree char *readable = g_strndup(path, NAME_PATH_MAX_BYTES);
	g_strcanon(readable, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.", '-');
	g_autofree char *hash = text_sha256(path);
	return g_strdup_printf("mount%s-%.8s", readable, hash);
}

static bool perform(struct cli *cli, const struct mount_call *call, GError **error)
{
	g_autofree char *target = g_canonicalize_filename(call->path, NULL);
	g_autofree char *name = name_workload(target);
	g_autofree char *path = client_path(cli, "workloads", name, error);
	json_auto_t *body = json_pack("{s{ss} s[{ss sb so}]}", "holder", "type", "bind", "volumes",
				      "name", call->volume, "readOnly", call->read_only,
				      "mountPath", json_text(target));
	if (!path)
		return false;

	/* At boot the daemon may not be up yet. */
	struct request request = {"PUT", path, body, .waits = true, .progress_path = path};
	json_auto_t *workload = client_call_patiently(cli, &request, error);
	if (!workload || !call->restrictions)
		return workload;
	if (mount_restrict(target, call->restrictions, false, error))
		return true;
	umount2(target, 0);
	return false;
}

int mount_helper_main(char **arguments)
{
	struct mount_call call = {0};
	strv_append(&call.as_flags, "acquire");
	struct cli cli = {0};
	const char *topic;
	g_autoptr(GError) error = NULL;
	int status = EXIT_SUCCESS;
	if (!read_call(&call, arguments, &error) ||
	    cli_parse(&cli, call.as_flags, &topic, &error) != PARSE_RUN)
		status = MOUNT_STATUS_USAGE;
	else if (!call.fake && !perform(&cli, &call, &error))
		status = MOUNT_STATUS_FAILED;

	if (error)
		output_warning("%s", error->message);
	cli_clear(&cli);
	g_strfreev(call.as_flags);
	g_strfreev(call.options);
	g_free(call.volume);
	return status;
}
