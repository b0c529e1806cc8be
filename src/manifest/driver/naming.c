/* A driver tells its name only once it runs, but its plugin needs one before. So the name is read
 * from the manifest, from the surest sign to the weakest. After each sign, the members that are
 * still without a name take that of a member with the same image or socket: a controller's pod
 * often holds no name at all. */
#include "manifest/driver/naming.h"

#include <string.h>

#include "base/json.h"
#include "base/name.h"
#include "base/text.h"
#include "manifest/driver/member.h"
#include "manifest/driver/workload.h"

/* A name that the caller frees, or NULL. */
typedef char *sign_fn(const struct member *member, const GPtrArray *members,
		      const GPtrArray *objects);

static void add_once(char ***names, const char *name)
{
	if (name && !strv_contains(*names, name))
		strv_append(names, name);
}

static char *sole_name(char **names)
{
	return names && !names[1] ? g_strdup(names[0]) : NULL;
}

static bool is_taken(const GPtrArray *members, const char *name)
{
	ARRAY_FOR_EACH(const struct member, member, members)
		if (text_equal(member->driver, name))
			return true;
	return false;
}

/* The directory under kubelet's plugins/ that holds the socket. */
static char *by_socket_directory(const struct member *member, const GPtrArray *members,
				 const GPtrArray *objects)
{
	const char *rest = path_below(member->socket_host_path ?: "", KUBELET_DIR "/plugins");
	return rest && strchr(rest, '/') ? g_strndup(rest, strcspn(rest, "/")) : NULL;
}

static char *by_flag(const struct member *member, const GPtrArray *members,
		     const GPtrArray *objects)
{
	static const char *const flags[] = {"drivername", "driver-name", "driverName", "csi-name",
					    NULL};
	char *name = NULL;
	STRV_FOR_EACH(flag, flags)
		name = name ?: container_flag(member->server, flag);
	return name   ?: container_variable(member->server, "DRIVER_NAME")
		      ?: container_variable(member->server, "CSI_DRIVER_NAME");
}

/* The one CSIDriver whose name is the socket's directory, an argument or a variable. */
static char *by_mention(const struct member *member, const GPtrArray *members,
			const GPtrArray *objects)
{
	g_auto(GStrv) texts = container_texts(member->server);
	g_autofree char *directory = by_socket_directory(member, members, objects);
	add_once(&texts, directory);

	g_auto(GStrv) names = NULL;
	ARRAY_FOR_EACH(const struct manifest_object, object, objects)
		STRV_FOR_EACH(text, object->kind == KIND_CSI_DRIVER ? texts : NULL)
			if (g_str_equal(strchr(text, '=') ? strchr(text, '=') + 1 : text,
					object->name))
				add_once(&names, object->name);
	return sole_name(names);
}

static char *by_sole_csi_driver(const struct member *member, const GPtrArray *members,
				const GPtrArray *objects)
{
	g_auto(GStrv) names = NULL;
	g_auto(GStrv) in_file = NULL;
	ARRAY_FOR_EACH(const struct manifest_object, object, objects) {
		if (object->kind != KIND_CSI_DRIVER || is_taken(members, object->name))
			continue;
		add_once(&names, object->name);
		if (g_str_equal(object->source->file, member->spec->file))
			add_once(&in_file, object->name);
	}
	return sole_name(names) ?: sole_name(in_file);
}

/* By convention a driver's name is a domain, and its directory has that name. */
static char *by_domain_directory(const struct member *member, const GPtrArray *members,
				 const GPtrArray *objects)
{
	g_autofree char *name = by_socket_directory(member, members, objects);
	return name && strchr(name, '.') ? g_steal_pointer(&name) : NULL;
}

static char *by_sole_class(const struct member *member, const GPtrArray *members,
			   const GPtrArray *objects)
{
	g_auto(GStrv) names = NULL;
	ARRAY_FOR_EACH(const struct manifest_object, object, objects) {
		const char *name = json_get_string(object->body, "plugin");
		if (object->kind == KIND_STORAGE_CLASS && !is_taken(members, name))
			add_once(&names, name);
	}
	return sole_name(names);
}

/* The one driver that lacks what this member serves, or else the only one. */
static char *by_elimination(const struct member *member, const GPtrArray *members,
			    const GPtrArray *objects)
{
	g_auto(GStrv) all = NULL;
	g_auto(GStrv) lacking = NULL;
	ARRAY_FOR_EACH(const struct member, named, members) {
		if (!named->driver || !(named->serves & SERVES_CSI))
			continue;
		unsigned int served = 0;
		ARRAY_FOR_EACH(const struct member, other, members)
			served |= text_equal(other->driver, named->driver) ? other->serves : 0;
		add_once(&all, named->driver);
		if (!(served & member->serves))
			add_once(&lacking, named->driver);
	}
	return sole_name(lacking) ?: sole_name(all);
}

static char *by_relative(const struct member *member, const GPtrArray *members)
{
	g_autofree char *own = container_repository(member->server);
	g_auto(GStrv) names = NULL;
	ARRAY_FOR_EACH(const struct member, other, members) {
		if (!other->driver || !(other->serves & SERVES_CSI))
			continue;
		if (member->socket_host_path &&
		    text_equal(member->socket_host_path, other->socket_host_path))
			return g_strdup(other->driver);
		g_autofree char *theirs = container_repository(other->server);
		if (*own && g_str_equal(own, theirs))
			add_once(&names, other->driver);
	}
	return sole_name(names);
}

/* The drivers that DeviceClasses select. */
static char **selected_drivers(const GPtrArray *objects)
{
	g_autoptr(GRegex) pattern =
		g_regex_new("device\\.driver\\s*==\\s*[\"']([A-Za-z0-9._-]+)[\"']", 0, 0, NULL);
	char **names = NULL;
	ARRAY_FOR_EACH(const struct manifest_object, object, objects) {
		if (object->kind != KIND_DEVICE_CLASS)
			continue;
		VALUE_FOR_EACH(selector, object->source, "spec.selectors") {
			g_autoptr(GMatchInfo) match = NULL;
			g_regex_match(pattern, value_get_text(selector, "cel.expression") ?: "", 0,
				      &match);
			g_autofree char *name =
				g_match_info_matches(match) ? g_match_info_fetch(match, 1) : NULL;
			add_once(&names, name);
		}
	}
	return names;
}

/* The driver that the DeviceClasses select. Of several, it is the one whose first label is in the
 * name of the container, or else of the workload. */
static char *by_device_class(const struct member *member, const GPtrArray *members,
			     const GPtrArray *objects)
{
	g_auto(GStrv) names = selected_drivers(objects);
	g_auto(GStrv) in_container = NULL;
	g_auto(GStrv) in_workload = NULL;
	STRV_FOR_EACH(name, names) {
		g_autofree char *label = g_strndup(name, strcspn(name, "."));
		if (is_taken(members, name))
			continue;
		if (strstr(value_get_text(member->server, "name") ?: "", label))
			add_once(&in_container, name);
		if (strstr(member->workload->name, label))
			add_once(&in_workload, name);
	}
	unsigned int drivers = 0;
	ARRAY_FOR_EACH(const struct member, other, members)
		drivers += other->serves == SERVES_DRA;
	return sole_name(in_container) ?: sole_name(in_workload)
		?: drivers == 1 ? sole_name(names) : NULL;
}

/* A device driver registers under its own name in any case, so this is only a label. */
static char *by_workload(const struct member *member, const GPtrArray *members,
			 const GPtrArray *objects)
{
	ARRAY_FOR_EACH(const struct member, other, members)
		if (other != member && other->workload == member->workload)
			return g_strdup_printf("%s-%s", member->workload->name,
					       value_get_text(member->server, "name") ?: "");
	return g_strdup(member->workload->name);
}

static const struct {
	unsigned int serves;
	sign_fn *read;
} signs[] = {
	{SERVES_CSI, by_mention},
	{SERVES_CSI | SERVES_DRA, by_flag},
	{SERVES_CSI, by_sole_csi_driver},
	{SERVES_CSI, by_domain_directory},
	{SERVES_CSI, by_sole_class},
	{SERVES_CSI, by_socket_directory},
	{SERVES_CSI, by_elimination},
	{SERVES_DRA, by_device_class},
	{SERVES_DRA | SERVES_DEVICE, by_workload},
};

static void read_sign(size_t sign, unsigned int serves, const GPtrArray *members,
		      const GPtrArray *objects)
{
	ARRAY_FOR_EACH(struct member, member, members) {
		if (member->driver || !(member->serves & serves & signs[sign].serves))
			continue;
		g_autofree char *name = signs[sign].read(member, members, objects);
		if (name && name_check("driver", name, NULL))
			member->driver = g_steal_pointer(&name);
	}
}

void members_name(const GPtrArray *members, const GPtrArray *objects)
{
	for (size_t sign = 0; sign < G_N_ELEMENTS(signs); sign++) {
		/* Node halves first, as each driver has one, and may have several controllers. */
		read_sign(sign, SERVES_NODE, members, objects);
		read_sign(sign, ~0U, members, objects);
		/* One image can be several drivers, which then have flags for their names. */
		if (signs[sign].read == by_mention)
			continue;
		ARRAY_FOR_EACH(struct member, member, members)
			if (!member->driver && (member->serves & SERVES_CSI))
				member->driver = by_relative(member, members);
	}
}
