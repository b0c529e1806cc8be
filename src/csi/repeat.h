/* Judges a call that is made twice: see struct csi_repeat. Private to csi/. */
#pragma once

#include "csi/client.h"

struct repeat;

/* NULL unless the request is one to repeat. */
struct repeat *repeat_new(const struct csi_request *request);
void repeat_free(struct repeat *repeat);

/* True if this is the first result and a success. It is then kept. */
bool repeat_is_due(struct repeat *repeat, const struct csi_result *result);
/* Takes the last result, and returns the one that counts. */
const struct csi_result *repeat_conclude(struct repeat *repeat, struct csi_client *client,
					 const struct csi_result *result);
