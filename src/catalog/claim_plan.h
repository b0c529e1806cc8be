/* Who may claim a volume, and how claims and attachments move when no call is needed. Pure: the
 * claim's node, the leader and the simulator all change a record only through these.
 *
 * `leader` is the writer's custody if it leads the volume's plugin, else NULL. A node that leads
 * folds the leader's next move into its own write, which saves a commit each way. */
#pragma once

#include "catalog/volume.h"

/* It keeps the record, which every change rewrites whole, within the store's limit. */
#define VOLUME_MAX_CLAIMS 2000

/* ERROR_BUSY if the claim could be had later; any other error means never. */
bool volume_admits(const struct volume *volume, const char *node, bool read_only, GError **error);

/* Adds a copy of a claim that volume_admits has allowed. */
void volume_admit(struct volume *volume, const struct claim *claim, bool needs_attach,
		  const struct custody *leader);

/* Before admitting a claim that was found mounted: whoever mounted it had attached it. Attaching
 * again with settings that are only guessed could only be refused. */
void volume_assume_attached(struct volume *volume, const struct claim *claim, bool needs_attach);

/* Its workload is going, so the claim becomes a past one. */
void volume_retire_claim(struct volume *volume, const char *uid);

/* Nothing of the claim is mounted any more. Unless the node has another claim that is not that far,
 * the volume must also be unstaged and closed. */
void volume_detach_claim(struct volume *volume, const char *uid, const struct custody *leader);

/* The volume is no longer attached to the node. */
void volume_drop_attachment(struct volume *volume, const char *node, const struct custody *leader);

/* A forced release: frees the node's finished claims, and takes their detach as done. */
void volume_skip_detach(struct volume *volume, const char *node);

/* Frees the node's finished claims, and begins the attach or detach that the others call for.
 * Returns whether anything changed. */
bool volume_settle_node(struct volume *volume, const char *node, const struct custody *leader);
