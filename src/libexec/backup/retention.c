#include "libexec/backup/retention.h"

#include <stdbool.h>

static int newest_first(const void *a, const void *b)
{
	const struct kept_copy *first = a, *second = b;
	return (first->serial < second->serial) - (first->serial > second->serial);
}

void retention_plan(GArray *copies, int64_t keep, GPtrArray *ids)
{
	g_autoptr(GHashTable) runs = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) volumes = g_hash_table_new(g_str_hash, g_str_equal);
	g_array_sort(copies, newest_first);
	for (guint i = 0; i < copies->len; i++) {
		const struct kept_copy *copy = &g_array_index(copies, struct kept_copy, i);
		bool last_of_run = g_hash_table_add(runs, (char *)copy->run);
		bool last_of_volume = g_hash_table_add(volumes, (char *)copy->volume_uid);
		if (!last_of_volume && !(last_of_run && g_hash_table_size(runs) <= keep))
			g_ptr_array_add(ids, (char *)copy->id);
	}
}
