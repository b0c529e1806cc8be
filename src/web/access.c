#include "web/access.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool is_port(const char *text)
{
	return !*text || (*text == ':' && !text[1 + strspn(text + 1, G_CSET_DIGITS)]);
}

bool access_knows_host(const char *header, char *const *names)
{
	struct in6_addr address;
	if (!header)
		return false;
	if (*header == '[') {
		size_t length = strcspn(header, "]");
		g_autofree char *inside = g_strndup(header + 1, length - 1);
		return header[length] && is_port(header + length + 1) &&
		       inet_pton(AF_INET6, inside, &address) == 1;
	}

	size_t length = strcspn(header, ":");
	g_autofree char *host = g_strndup(header, length);
	bool known = g_ascii_strcasecmp(host, "localhost") == 0 ||
		     inet_pton(AF_INET, host, &address) == 1;
	STRV_FOR_EACH(name, names)
		known = known || g_ascii_strcasecmp(host, name) == 0;
	return known && is_port(header + length);
}

char *access_parse_token(const char *text, GError **error)
{
	size_t mark = g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
	g_autofree char *token = g_strstrip(g_strdup(text + mark));
	size_t length = 0;
	while (g_ascii_isgraph(token[length]))
		length++;
	if (token[length] || length < TOKEN_MIN_BYTES || length > TOKEN_MAX_BYTES)
		return error_set(error, ERROR_INVALID,
				 "a token is one word of %d to %d ASCII characters; `openssl rand "
				 "-hex 16` makes one",
				 TOKEN_MIN_BYTES, TOKEN_MAX_BYTES);
	return g_steal_pointer(&token);
}

static char *offered_token(const char *header)
{
	if (g_ascii_strncasecmp(header, "Bearer ", strlen("Bearer ")) == 0)
		return g_strstrip(g_strdup(header + strlen("Bearer ")));
	if (g_ascii_strncasecmp(header, "Basic ", strlen("Basic ")) != 0)
		return NULL;

	gsize size_bytes;
	g_autofree guchar *decoded = g_base64_decode(header + strlen("Basic "), &size_bytes);
	g_autofree char *pair = g_strndup((char *)decoded, size_bytes);
	const char *colon = pair ? strchr(pair, ':') : NULL;
	return colon ? g_strdup(colon + 1) : NULL;
}

bool access_has_token(const char *header, const char *token)
{
	g_autofree char *offered = header ? offered_token(header) : NULL;
	if (!offered)
		return false;
	/* How long a comparison of hashes takes says nothing about the token. */
	g_autofree char *theirs = text_sha256(offered), *ours = text_sha256(token);
	return g_str_equal(theirs, ours);
}
