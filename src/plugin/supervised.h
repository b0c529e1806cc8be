/* The plugins that berthd runs itself: joins a supervisor to the registry. */
#pragma once

#include "plugin/process_spec.h"
#include "plugin/registry/registry.h"
#include "supervisor/supervisor.h"

struct supervised;

/* Nothing is started before the loop turns, so set the hooks first. */
struct supervised *supervised_new(struct daemon_context *context, struct tables *tables,
				  struct registry *registry, const char *cdi_directory,
				  GError **error);
/* Stops no plugin. */
void supervised_stop(struct supervised *supervised);
void supervised_free(struct supervised *supervised);

/* Each of its groups is a plugin of the same name. */
struct supervisor *supervised_supervisor(const struct supervised *supervised);

/* Runs one of berth's own drivers. A failure is logged. */
void supervised_run_builtin(struct supervised *supervised, const char *name,
			    const struct process_spec *spec);

/* As the hooks of these names in supervisor/owner.h. */
struct launch_hooks {
	bool (*equip)(const struct process *process, const struct process_spec *spec,
		      struct launch_extras *extras, void *data, GError **error);
	bool (*equip_more)(const struct process *process, const struct process_spec *spec,
			   const struct process_end *end, void *data);
	void *data;
};

void supervised_set_launch_hooks(struct supervised *supervised, const struct launch_hooks *hooks);
