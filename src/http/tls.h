/* TLS for an HTTP server. Only programs that call http_tls_new link OpenSSL. */
#pragma once

#include <glib.h>

struct http_tls;

/* From the text of a certificate and of its key, in PEM. */
struct http_tls *http_tls_new(const char *certificate_pem, const char *key_pem, GError **error);
void http_tls_free(struct http_tls *tls);
