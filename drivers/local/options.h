/* Mount options. They may hold secrets, so no message quotes one. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct options {
	/* MOUNT_ATTR_* bits, which each bind has for itself. */
	uint64_t set;
	uint64_t clear;
	char **filesystem; /* the others, one "name" or "name=value" each; or NULL */
};

/* Each flag may be a list with commas. Of two that contradict, the later wins. */
void options_parse(char *const *flags, struct options *options);
void options_clear(struct options *options);
typedef struct options options_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(options_t, options_clear)
