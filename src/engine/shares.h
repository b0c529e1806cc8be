/* Keeps count of what container engines have mounted, and releases an engine's workload when
 * engine/plan.h says so. A share has the key of its workload. */
#pragma once

#include "engine/ask/known.h"
#include "engine/plan.h"
#include "plugin/registry/registry.h"
#include "workload/workloads.h"

struct shares;

struct shares *shares_new(struct daemon_context *context, struct tables *node_state,
			  struct workloads *workloads, struct registry *registry,
			  struct known_engines *known, GError **error);
void shares_stop(struct shares *shares);
void shares_free(struct shares *shares);

/* These enclose a Mount call, during which the share does not end. */
void shares_begin_mount(struct shares *shares, const char *key);
void shares_end_mount(struct shares *shares, const char *key, bool answered);
/* In between, once the workload is ready. Answer only when the count is stored. */
bool shares_count_mount(struct shares *shares, const char *key, const char *id, bool for_container,
			GError **error);

void shares_count_unmount(struct shares *shares, const char *key, const char *id);
/* Or has ended: either way it has no mount but those of containers that live on. */
void shares_note_docker_started(struct shares *shares, uid_t user);

/* Returns the keys of that user's lapsed shares that nobody is yet reviving. */
char **shares_note_podman_started(struct shares *shares, uid_t user);
/* NULL if there is none. */
const struct share *shares_get(const struct shares *shares, const char *key);
/* In place of shares_count_mount, for one of those whose workload is ready again. */
void shares_note_revived(struct shares *shares, const char *key);

/* Whether a Mount has succeeded for the workload that has this key now. */
bool shares_is_counted(const struct shares *shares, const char *key);
bool shares_is_stored(const struct shares *shares, const char *key);
/* Whether the last Unmount has had all of its effect: the workload has gone, or is to stay. */
bool shares_is_settled(const struct shares *shares, const char *key);

bool shares_is_mounting(const struct shares *shares, const char *key);

bool shares_has_podman(const struct shares *shares, uid_t user);

/* If the workload is a share that its engine has finished with, ends it without lingering. */
bool shares_give_up(struct shares *shares, const char *workload_uid);
/* The names of the share's containers, as its engine last gave them. */
char **shares_containers(const struct shares *shares, const char *key);
/* Refuses while a container has the volume. Its data is the struct shares. */
release_check_fn shares_check_release;

/* As operation_start_wait, for a condition made of the shares_is_* functions. */
struct operation *shares_wait(struct shares *shares, const char *key, int64_t deadline_ms,
			      waiter_condition_fn *condition, void *data);
