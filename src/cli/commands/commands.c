/* Every command of berth, in the order of the help. */
#include "cli/framework/command.h"
#include "cli/framework/parse.h"

extern const struct command_group run_commands;
extern const struct command_group workload_commands;
extern const struct command_group volume_commands;
extern const struct command_group volume_list_commands;
extern const struct command_group df_commands;
extern const struct command_group volume_change_commands;
extern const struct command_group copy_commands;
extern const struct command_group export_commands;
extern const struct command_group backend_commands;
extern const struct command_group snapshot_commands;
extern const struct command_group schedule_commands;
extern const struct command_group restic_commands;
extern const struct command_group class_commands;
extern const struct command_group secret_commands;
extern const struct command_group config_map_commands;
extern const struct command_group plugin_commands;
extern const struct command_group device_commands;
extern const struct command_group kubeconfig_commands;
extern const struct command_group apply_commands;
extern const struct command_group node_commands;
extern const struct command_group status_commands;
extern const struct command_group doctor_commands;
extern const struct command_group backup_commands;
extern const struct command_group complete_commands;

/* clang-format off */
const struct command_group *const command_groups[] = {
	&run_commands,
	&workload_commands,
	&volume_commands,
	&volume_list_commands,
	&df_commands,
	&volume_change_commands,
	&copy_commands,
	&export_commands,
	&backend_commands,
	&snapshot_commands,
	&schedule_commands,
	&restic_commands,
	&class_commands,
	&secret_commands,
	&config_map_commands,
	&plugin_commands,
	&device_commands,
	&kubeconfig_commands,
	&apply_commands,
	&node_commands,
	&status_commands,
	&doctor_commands,
	&backup_commands,
	&complete_commands,
	NULL,
};
/* clang-format on */

static const char *const output_formats[] = {"text", "json", NULL};

const struct flag global_flags[] = {
	{"root", "DIR", "the daemon's directory (default $BERTH_ROOT, or " DEFAULT_ROOT ")"},
	{"namespace", "NAMESPACE", "the namespace (default \"default\")", 'n'},
	{"output", "FORMAT", "what to print", 'o', .choices = output_formats},
	{"timeout", "DURATION", "how long to wait (default 5m)", .type = FLAG_DURATION},
	{"help", NULL, "show this help", 'h'},
	{"version", NULL, "show berth's version"},
	{0},
};
