/* What the other routes about storage share with those of volumes. */
#pragma once

#include "api/route.h"
#include "volume/service.h"

#define API_VOLUMES "/v1/namespaces/{namespace}/volumes"

/* Takes "holder" out of a body. *holder is borrowed until the loop turns, and has no UID if the
 * body names none. */
bool api_take_holder(const struct api_call *call, json_t *body, struct holder_ref *holder,
		     GError **error);
/* ?dryRun and ?complete, of a PUT. A dry run needs the catalog to be current. */
bool api_read_put_flags(const struct api_call *call, bool *dry_run, enum spec_scope *scope,
			GError **error);
/* ?force, of a DELETE. */
bool api_read_removal(const struct api_call *call, enum volume_removal *how, GError **error);
api_render_fn api_render_hint;
