/* Copies an image to a new file that fits a record. Blocks are shared only if neither is reserved.
 * The result is not yet durable. */
#pragma once

#include "drivers/local/copy/extents.h"
#include "drivers/local/pool/pool.h"

/* In one go, for an image that nothing writes to. */
bool image_copy(const struct entry *source, const char *to, const struct record *record,
		GError **error);

/* In passes, for one that is being written to. */
struct image_copier;

enum image_pace {
	IMAGE_PACE_FAST,   /* into the cache, since writers are waiting for the end */
	IMAGE_PACE_GENTLE, /* onto the disk in small steps, which hold up no writer's sync for long
			    */
};

/* Makes the file, and claims the room for the data that the image has now. The arguments must
 * outlive the copier. */
struct image_copier *image_copier_new(const struct entry *source, const char *to,
				      const struct record *record, GError **error);
void image_copier_free(struct image_copier *copier);
typedef struct image_copier image_copier_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(image_copier_t, image_copier_free)

/* Copies that data. */
bool image_copier_first_pass(struct image_copier *copier, enum image_pace pace, GError **error);
/* Copies these extents again. They begin and end on the boundaries of blocks. */
bool image_copier_update(struct image_copier *copier, const GArray *changed, enum image_pace pace,
			 GError **error);
/* After the last pass. */
bool image_copier_finish(struct image_copier *copier, GError **error);
