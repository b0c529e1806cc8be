/* No header but one with the token gets in, and no name but a known one. */
#include <string.h>

#include "fuzz.h"
#include "web/access.h"

#define TOKEN "0123456789abcdef"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	g_autofree char *text = g_strndup((const char *)data, size_bytes);
	g_autofree char *lower = g_ascii_strdown(text, -1);
	if (access_has_token(text, TOKEN))
		g_assert_true(strstr(text, TOKEN) || g_str_has_prefix(lower, "basic "));
	if (access_knows_host(text, NULL))
		g_assert_true(g_str_has_prefix(lower, "localhost") ||
			      !lower[strspn(lower, "0123456789abcdef.:[]")]);

	g_autofree char *token = access_parse_token(text, NULL);
	g_autofree char *header = g_strconcat("Bearer ", token, NULL);
	g_assert_true(!token || access_has_token(header, token));
	return 0;
}
