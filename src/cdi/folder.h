/* The specs in one directory. It is watched, so a refresh costs what has changed since the last
 * one, however many claims have their files there. It blocks. */
#pragma once

#include "cdi/spec.h"

struct cdi_folder;

struct cdi_definition {
	const char *path;
	const struct cdi_spec *spec;
	const struct cdi_device *device;
};

/* Empty until the first read or refresh. The directory need not exist. */
struct cdi_folder *cdi_folder_new(const char *path);
void cdi_folder_free(struct cdi_folder *folder);
/* Reads it all and sets no watch, which a program that looks only once would pay for at its end. */
void cdi_folder_read(struct cdi_folder *folder);
void cdi_folder_refresh(struct cdi_folder *folder);

/* Each struct cdi_definition of "vendor/class=name", borrowed until the next refresh; or NULL. */
const GPtrArray *cdi_folder_find(const struct cdi_folder *folder, const char *name);
/* Appends why the directory, or each file that was passed over, could not be read. */
void cdi_folder_list_problems(const struct cdi_folder *folder, char ***problems);
