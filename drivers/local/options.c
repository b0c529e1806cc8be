#include "drivers/local/options.h"

#include "base/each.h"
#include "base/text.h"
#include "os/syscalls.h"

static const struct {
	const char *name;
	uint64_t set;
	uint64_t replaces;
} attributes[] = {
	{"defaults"},
	{"ro", MOUNT_ATTR_RDONLY},
	{"rw", 0, MOUNT_ATTR_RDONLY},
	{"nosuid", MOUNT_ATTR_NOSUID},
	{"suid", 0, MOUNT_ATTR_NOSUID},
	{"nodev", MOUNT_ATTR_NODEV},
	{"dev", 0, MOUNT_ATTR_NODEV},
	{"noexec", MOUNT_ATTR_NOEXEC},
	{"exec", 0, MOUNT_ATTR_NOEXEC},
	{"nodiratime", MOUNT_ATTR_NODIRATIME},
	{"diratime", 0, MOUNT_ATTR_NODIRATIME},
	{"noatime", MOUNT_ATTR_NOATIME, MOUNT_ATTR__ATIME},
	{"relatime", MOUNT_ATTR_RELATIME, MOUNT_ATTR__ATIME},
	{"strictatime", MOUNT_ATTR_STRICTATIME, MOUNT_ATTR__ATIME},
};

static void add_option(struct options *options, const char *option)
{
	for (size_t i = 0; i < G_N_ELEMENTS(attributes); i++) {
		if (g_str_equal(option, attributes[i].name)) {
			options->set = (options->set & ~attributes[i].replaces) | attributes[i].set;
			/* "rw" and its like only undo an earlier option: what the host has
			 * forbidden stays so. */
			options->clear |= attributes[i].replaces & MOUNT_ATTR__ATIME;
			return;
		}
	}
	if (*option)
		strv_append(&options->filesystem, option);
}

/* A comma between quotes, as in an SELinux context, separates nothing. */
static void add_list(struct options *options, const char *list)
{
	g_autoptr(GString) option = g_string_new(NULL);
	for (bool quoted = false; *list; list++) {
		if (*list == '"') {
			quoted = !quoted;
		} else if (*list == ',' && !quoted) {
			add_option(options, option->str);
			g_string_truncate(option, 0);
		} else {
			g_string_append_c(option, *list);
		}
	}
	add_option(options, option->str);
}

void options_parse(char *const *flags, struct options *options)
{
	*options = (struct options){0};
	STRV_FOR_EACH(list, flags)
		add_list(options, list);
}

void options_clear(struct options *options)
{
	g_clear_pointer(&options->filesystem, g_strfreev);
}
