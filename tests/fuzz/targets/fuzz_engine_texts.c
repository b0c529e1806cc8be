/* The input as dockerd's reply over HTTP, and as Podman's containers.conf. */
#include "engine/ask/address.c" /* NOLINT(bugprone-suspicious-include) */
#include "engine/ask/request.c" /* NOLINT(bugprone-suspicious-include) */

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(GString) text = g_string_new_len((const char *)data, (gssize)size_bytes);
	json_auto_t *reply = parse_reply(text, &error);
	g_assert_true(!reply != !error);

	g_autofd int fd = -1;
	g_autofree char *path = fuzz_file(data, size_bytes, &fd);
	g_autoptr(GHashTable) plugins =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	read_table(path, "[engine.volume_plugins]", plugins);
	HASH_FOR_EACH(const char, socket, plugins)
		g_assert_true(*socket && strstr(text->str, socket));
	return 0;
}
