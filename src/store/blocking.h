/* Store calls that run the loop until they have an answer, for one-off jobs outside the daemon's
 * normal life, such as moving a catalog. */
#pragma once

#include "store/store.h"

struct stored_value {
	char *text;
	int64_t revision;
};

/* From key to struct stored_value, for all under the prefix at one revision. */
GHashTable *store_list_and_wait(struct store *store, const char *prefix, GError **error);

/* Takes the request. *revision, unless that is NULL, becomes the one that the request made. */
bool store_commit_and_wait(struct store *store, struct store_request *request, int64_t *revision,
			   GError **error);
