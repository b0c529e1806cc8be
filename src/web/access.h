/* Who may see the status page. Pure.
 *
 * Any web site that the operator visits can point a name of its own at the listener, and would then
 * be allowed to read the replies. So a request must name the host by a name that is known. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define TOKEN_MIN_BYTES 16
#define TOKEN_MAX_BYTES 1024

/* Whether a Host header has localhost, an IP address or one of the names, with any port. */
bool access_knows_host(const char *header, char *const *names);

/* The token in the text of its file. The caller frees it. */
char *access_parse_token(const char *text, GError **error);
/* Whether an Authorization header has the token, as Bearer or as the password of Basic. */
bool access_has_token(const char *header, const char *token);
