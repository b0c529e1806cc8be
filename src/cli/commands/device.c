/* berth device, device-class, device-taint-rule, resource-claim and resource-claim-template. The
 * last four are made with berth apply. */
#include <string.h>

#include "base/json.h"
#include "cli/client/client.h"
#include "cli/framework/output.h"

static json_t *member_at(const json_t *object, const char *outer, const char *inner)
{
	return json_object_get(json_object_get(object, outer), inner);
}

static char *cell_name(const json_t *object)
{
	return cell_plain(member_at(object, "metadata", "name"));
}

static char *cell_created(const json_t *object)
{
	return cell_age(member_at(object, "metadata", "creationTimestamp"));
}

static char *cell_selectors(const json_t *class)
{
	json_auto_t *cels = json_array();
	size_t index;
	json_t *selector;
	json_array_foreach(member_at(class, "spec", "selectors"), index, selector)
		json_array_append(cels, json_object_get(selector, "cel"));
	return cell_members(cels, "expression");
}

static char *cell_taint(const json_t *spec)
{
	const json_t *taint = json_object_get(spec, "taint");
	const char *value = json_get_string(taint, "value") ?: "";
	json_auto_t *text =
		json_sprintf("%s%s%s:%s", json_get_string(taint, "key") ?: "", *value ? "=" : "",
			     value, json_get_string(taint, "effect") ?: "");
	return cell_plain(text);
}

static char *cell_tainted(const json_t *spec)
{
	const json_t *selector = json_object_get(spec, "deviceSelector");
	json_auto_t *text = json_sprintf("%s/%s/%s", json_get_string(selector, "driver") ?: "*",
					 json_get_string(selector, "pool") ?: "*",
					 json_get_string(selector, "device") ?: "*");
	return cell_plain(selector ? text : NULL);
}

static char *cell_devices(const json_t *status)
{
	return cell_members(json_object_get(member_at(status, "allocation", "devices"), "results"),
			    "device");
}

static char *cell_workloads(const json_t *status)
{
	return cell_members(json_object_get(status, "reservedFor"), "name");
}

static bool list_devices(struct cli *cli, GError **error)
{
	static const struct column columns[] = {
		{"DRIVER", "driver"},
		{"POOL", "pool"},
		{"NAME", "name"},
		{"HEALTH", "health"},
		{"WORKLOADS", "workloads"},
		{"MESSAGE", "message"},
		{0},
	};
	return output_fetched_list(cli, client_global_path(cli, "devices", NULL, error), columns,
				   error);
}

/* What the first word of a command is about. */
static const struct subject {
	const char *word;
	const char *collection;
	char *(*path)(struct cli *cli, const char *collection, const char *name, GError **error);
	struct column columns[5];
} subjects[] = {
	{"device-class",
	 "device-classes",
	 client_global_path,
	 {{"NAME", NULL, cell_name},
	  {"AGE", NULL, cell_created},
	  {"SELECTORS", NULL, cell_selectors}}},
	{"device-taint-rule",
	 "device-taint-rules",
	 client_global_path,
	 {{"NAME", NULL, cell_name},
	  {"AGE", NULL, cell_created},
	  {"DEVICES", "spec", cell_tainted},
	  {"TAINT", "spec", cell_taint}}},
	{"resource-claim",
	 "resource-claims",
	 client_path,
	 {{"NAME", NULL, cell_name},
	  {"AGE", NULL, cell_created},
	  {"DEVICES", "status", cell_devices},
	  {"WORKLOADS", "status", cell_workloads}}},
	{"resource-claim-template",
	 "resource-claim-templates",
	 client_path,
	 {{"NAME", NULL, cell_name}, {"AGE", NULL, cell_created}}},
};

static const struct subject *subject_of(const struct cli *cli)
{
	g_autofree char *word = g_strndup(cli->command->name, strcspn(cli->command->name, " "));
	const struct subject *subject = subjects;
	while (!g_str_equal(subject->word, word))
		subject++;
	return subject;
}

static char *path_of(struct cli *cli, GError **error)
{
	return subject_of(cli)->path(cli, subject_of(cli)->collection, cli->operands[0], error);
}

static bool list_objects(struct cli *cli, GError **error)
{
	return output_fetched_list(cli, path_of(cli, error), subject_of(cli)->columns, error);
}

static bool inspect_object(struct cli *cli, GError **error)
{
	return output_fetched_object(cli, path_of(cli, error), error);
}

static bool delete_object(struct cli *cli, GError **error)
{
	g_autofree char *path = path_of(cli, error);
	json_auto_t *reply =
		path ? client_call(cli, &(struct request){"DELETE", path}, error) : NULL;
	return reply &&
	       output_result(cli, reply, "%s %s deleted", subject_of(cli)->word, cli->operands[0]);
}

/* clang-format off */
static const struct command commands[] = {
	{"device list", NULL, "List the devices that drivers offer, and who has them",
	 "With -o json each device also has the attributes and capacities that selectors can test.",
	 "berth device list", .run = list_devices},

	{"device-class list", NULL, "List DeviceClasses",
	 .example = "berth device-class list", .run = list_objects},
	{"device-class inspect", "NAME", "Show a DeviceClass",
	 .example = "berth device-class inspect gpu.nvidia.com", .run = inspect_object},
	{"device-class delete", "NAME", "Delete a DeviceClass",
	 "Devices that were allocated through it stay with their workloads.",
	 "berth device-class delete big-gpu", .run = delete_object},

	{"device-taint-rule list", NULL, "List DeviceTaintRules",
	 .example = "berth device-taint-rule list", .run = list_objects},
	{"device-taint-rule inspect", "NAME", "Show a DeviceTaintRule",
	 .example = "berth device-taint-rule inspect repair", .run = inspect_object},
	{"device-taint-rule delete", "NAME", "Delete a DeviceTaintRule, and so its taint",
	 .example = "berth device-taint-rule delete repair", .run = delete_object},

	{"resource-claim list", NULL, "List ResourceClaims, with their devices",
	 .example = "berth resource-claim list", .run = list_objects},
	{"resource-claim inspect", "NAME", "Show a ResourceClaim and its allocation",
	 .example = "berth resource-claim inspect shared-gpu", .run = inspect_object},
	{"resource-claim delete", "NAME", "Delete a ResourceClaim that no workload uses",
	 .example = "berth resource-claim delete shared-gpu", .run = delete_object},

	{"resource-claim-template list", NULL, "List ResourceClaimTemplates",
	 .example = "berth resource-claim-template list", .run = list_objects},
	{"resource-claim-template inspect", "NAME", "Show a ResourceClaimTemplate",
	 .example = "berth resource-claim-template inspect one-gpu", .run = inspect_object},
	{"resource-claim-template delete", "NAME", "Delete a ResourceClaimTemplate",
	 "Claims that were made from it stay with their workloads.",
	 "berth resource-claim-template delete one-gpu", .run = delete_object},
	{0},
};
/* clang-format on */

const struct command_group device_commands = {"Devices", commands};
