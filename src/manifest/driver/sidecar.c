#include "manifest/driver/sidecar.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "manifest/driver/workload.h"

#define DEFAULT_SOCKET "/run/csi/socket"
/* kubelet's deadline for the node calls, which berth's one setting covers too. */
#define NODE_CALL_TIMEOUT_MS 120000
/* Kubernetes always gives a size, and a driver that hands out capacity may crash without one. */
#define DEFAULT_SIZE "1Gi"

static const struct {
	const char *name;
	enum sidecar_role role;
} programs[] = {
	{"csi-cluster-driver-registrar", SIDECAR_OTHER},
	{"csi-node-driver-registrar", SIDECAR_REGISTRAR},
	{"node-driver-registrar", SIDECAR_REGISTRAR},
	{"driver-registrar", SIDECAR_REGISTRAR},
	{"csi-provisioner", SIDECAR_PROVISIONER},
	{"external-provisioner", SIDECAR_PROVISIONER},
	{"csi-attacher", SIDECAR_ATTACHER},
	{"external-attacher", SIDECAR_ATTACHER},
	{"csi-resizer", SIDECAR_RESIZER},
	{"external-resizer", SIDECAR_RESIZER},
	{"csi-snapshotter", SIDECAR_SNAPSHOTTER},
	{"external-snapshotter", SIDECAR_SNAPSHOTTER},
	{"livenessprobe", SIDECAR_OTHER},
	{"csi-external-health-monitor-controller", SIDECAR_OTHER},
	{"csi-external-health-monitor-agent", SIDECAR_OTHER},
	{"csi-snapshot-metadata", SIDECAR_OTHER},
	{"snapshot-controller", SIDECAR_OTHER},
	{"snapshot-validation-webhook", SIDECAR_OTHER},
	{"kube-rbac-proxy", SIDECAR_OTHER},
};

static enum sidecar_role role_by_name(const char *path, bool in_part)
{
	g_autofree char *name = g_path_get_basename(path ?: "");
	for (size_t i = 0; i < G_N_ELEMENTS(programs); i++)
		if (in_part ? strstr(name, programs[i].name) != NULL
			    : g_str_equal(name, programs[i].name))
			return programs[i].role;
	return SIDECAR_NONE;
}

/* Containers are named after their programs, with or without "csi-" and the like. */
static enum sidecar_role role_by_short_name(const char *name)
{
	static const char *const prefixes[] = {"", "csi-", "driver-", NULL};
	if (g_regex_match_simple("^(csi-)?liveness-?probe$", name, 0, 0))
		return SIDECAR_OTHER;
	enum sidecar_role role = SIDECAR_NONE;
	STRV_FOR_EACH(prefix, prefixes) {
		g_autofree char *full = g_strconcat(prefix, name, NULL);
		role = role ?: role_by_name(full, false);
	}
	return role;
}

enum sidecar_role sidecar_role(const struct value *container)
{
	g_autofree char *repository = container_repository(container);
	g_auto(GStrv) words = container_words(container);
	enum sidecar_role role = role_by_name(repository, false);
	if (!role && value_get(container, "command"))
		role = role_by_name(words[0], false);
	if (role)
		return role;

	/* Mirrors and distributions rename images. A name that is only alike could be the driver's
	 * own, so it counts only together with the flag that every sidecar has, and never for a
	 * container that mounts for the host. */
	g_autofree char *address = container_flag(container, "csi-address");
	if (!address || container_shares_mounts(container))
		return SIDECAR_NONE;
	g_autofree char *registers = container_flag(container, "kubelet-registration-path");
	return role_by_name(value_get_text(container, "image"), true)
		       ?: role_by_short_name(value_get_text(container, "name") ?: "")
		       ?: registers ? SIDECAR_REGISTRAR : SIDECAR_NONE;
}

char *sidecar_socket(const struct value *sidecar)
{
	g_autofree char *address = container_flag(sidecar, "csi-address");
	const char *path = address ?: DEFAULT_SOCKET;
	if (g_str_has_prefix(path, "unix:"))
		path += strlen("unix:");
	return g_canonicalize_filename(path + strspn(path, "/"), "/");
}

enum flag_type {
	FLAG_SWITCH,  /* on if any sidecar has it on */
	FLAG_TEXT,    /* the first counts */
	FLAG_COUNT,   /* the smallest counts */
	FLAG_TIMEOUT, /* the longest counts */
	FLAG_SIZED,   /* a switch that gives DEFAULT_SIZE */
};

static const struct flag_setting {
	const char *flag;
	const char *setting;
	enum flag_type type;
	enum sidecar_role only; /* the other sidecars' flag of that name means less */
} flag_settings[] = {
	{"extra-create-metadata", "createMetadata", FLAG_SWITCH, SIDECAR_PROVISIONER},
	{"extra-create-metadata", "snapshotMetadata", FLAG_SWITCH, SIDECAR_SNAPSHOTTER},
	{"default-fstype", "defaultFsType", FLAG_TEXT},
	{"timeout", "callTimeout", FLAG_TIMEOUT},
	{"volume-name-prefix", "volumeNamePrefix", FLAG_TEXT},
	{"volume-name-uuid-length", "volumeNameUuidLength", FLAG_COUNT},
	{"snapshot-name-prefix", "snapshotNamePrefix", FLAG_TEXT},
	{"snapshot-name-uuid-length", "snapshotNameUuidLength", FLAG_COUNT},
	{"strict-topology", "strictTopology", FLAG_SWITCH},
	{"enable-capacity", "defaultSize", FLAG_SIZED, SIDECAR_PROVISIONER},
	{"node-deployment", "hostLocal", FLAG_SWITCH, SIDECAR_PROVISIONER},
	{"worker-threads", "maxControllerCalls", FLAG_COUNT},
	{"workers", "maxControllerCalls", FLAG_COUNT},
	{"controller-publish-readonly", "controllerPublishReadOnly", FLAG_SWITCH},
};

json_t *sidecar_settings_new(void)
{
	json_t *settings = json_object();
	for (size_t i = 0; i < G_N_ELEMENTS(flag_settings); i++)
		json_object_set_new(settings, flag_settings[i].setting, json_null());
	return settings;
}

/* The setting's new value, given the one that it has so far. */
static json_t *merge_flag(enum flag_type type, const char *text, json_t *before, GError **error)
{
	if (type == FLAG_TEXT)
		return json_is_null(before) ? json_string(text) : json_incref(before);

	int64_t number;
	if (type == FLAG_COUNT) {
		if (!g_ascii_string_to_signed(text, 10, -1, G_MAXINT32, &number, NULL))
			return error_set(error, ERROR_INVALID, "\"%s\" is not a count", text);
		/* -1 is how a sidecar is told that there is no limit. */
		bool counts =
			number > 0 && (json_is_null(before) || number < json_integer_value(before));
		return counts ? json_integer(number) : json_incref(before);
	}

	int64_t longest_ms = NODE_CALL_TIMEOUT_MS;
	if (!duration_parse(text, &number, error) ||
	    (json_is_string(before) &&
	     !duration_parse(json_string_value(before), &longest_ms, error)))
		return NULL;
	g_autofree char *duration = duration_format(MAX(number, longest_ms));
	return json_string(duration);
}

bool sidecar_read_settings(const struct value *sidecar, json_t *settings,
			   struct manifest_object *driver, GError **error)
{
	enum sidecar_role role = sidecar_role(sidecar);
	if (role == SIDECAR_REGISTRAR || role == SIDECAR_OTHER)
		return true;
	/* The one setting whose default in berth is not the sidecars'. */
	if (json_is_null(json_object_get(settings, "controllerPublishReadOnly")))
		json_object_set_new(settings, "controllerPublishReadOnly", json_false());

	for (size_t i = 0; i < G_N_ELEMENTS(flag_settings); i++) {
		const struct flag_setting *row = &flag_settings[i];
		if (row->only && row->only != role)
			continue;
		if (row->type == FLAG_SWITCH || row->type == FLAG_SIZED) {
			if (container_switch(sidecar, row->flag))
				json_object_set_new(settings, row->setting,
						    row->type == FLAG_SIZED
							    ? json_string(DEFAULT_SIZE)
							    : json_true());
			continue;
		}
		g_autofree char *text = container_flag(sidecar, row->flag);
		if (text_is_empty(text))
			continue;
		if (strstr(text, "$(")) {
			manifest_object_note(
				driver, sidecar,
				"berth cannot tell what --%s=%s is, so %s does not follow it",
				row->flag, text, row->setting);
			continue;
		}
		json_t *value =
			merge_flag(row->type, text, json_object_get(settings, row->setting), error);
		if (!value) {
			g_prefix_error(error, "--%s: ", row->flag);
			value_locate_error(sidecar, error);
			return false;
		}
		json_object_set_new(settings, row->setting, value);
	}
	return true;
}
