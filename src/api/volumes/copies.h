/* The requests about copies of volumes. Their routes are listed with volumes and workloads. */
#pragma once

#include "api/route.h"
#include "workload/workloads.h"

/* Takes "copies" and "fill" out of the body of a workload. NULL if it has neither. */
json_t *api_take_copy_wants(json_t *body);
/* The acquire that has those. */
struct operation *api_acquire_copies(const struct api_call *call,
				     const struct acquire_request *request, const json_t *json,
				     GError **error);

api_handler_fn api_note_empty;
api_handler_fn api_commit_workload;
api_handler_fn api_revert_volume;
api_handler_fn api_rename_volume;
