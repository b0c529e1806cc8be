/* What -f names, read into a manifest. */
#pragma once

#include "cli/framework/command.h"
#include "manifest/manifest.h"

typedef struct manifest Manifest;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Manifest, manifest_free)

/* Adds to a manifest what its objects stand for in this command, before it is matched. */
typedef bool prepare_fn(struct cli *cli, struct manifest *manifest, void *data, GError **error);

/* Each path is a file, a directory of them, or "-" for standard input. The manifest is matched
 * and sorted, has no errors and is not empty. */
struct manifest *apply_files_read(struct cli *cli, char *const *paths, prepare_fn *prepare,
				  void *data, GError **error);

/* Takes the failure. ERROR_INVALID is a mistake in the files, and joins the manifest's errors. Any
 * other becomes *error, and ends the command. */
bool apply_files_keep_mistake(struct manifest *manifest, GError *failure, GError **error);
/* True if the manifest has no errors. Otherwise a lone one becomes *error, and several are printed
 * and counted there. */
bool apply_files_report(const struct manifest *manifest, GError **error);
