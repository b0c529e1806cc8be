/* Mount options are changed for display only if they have a credential, and a password that follows
 * any others is never shown. */
#include <string.h>

#include "base/each.h"
#include "base/secrets/mount_option.h"
#include "fuzz.h"

#define PASSWORD "q7Zx1Kv9"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	g_autofree char *text = fuzz_text(data, size_bytes);
	char *const given[] = {text, NULL};
	g_auto(GStrv) shown = mount_options_for_display(given);
	g_assert_true(mount_options_have_credential(given) || g_str_equal(shown[0], text));

	g_auto(GStrv) options = mount_options_split(text);
	STRV_FOR_EACH(option, options)
		g_assert_true(*option && strstr(text, option));

	g_autofree char *longer = g_strconcat(text, ",password=" PASSWORD, NULL);
	g_auto(GStrv) longer_shown = mount_options_for_display((char *[]){longer, NULL});
	g_assert_true(strstr(text, PASSWORD) || !strstr(longer_shown[0], PASSWORD));
	return 0;
}
