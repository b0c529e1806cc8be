#include "http/tls.h"

#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/error.h"
#include "http/connection.h"

static struct bufferevent *new_stream(const struct http_tls *tls, struct event_base *base)
{
	SSL *ssl = SSL_new(tls->context);
	/* Given no stream, evhttp would serve the client in the clear. */
	struct bufferevent *stream =
		ssl ? bufferevent_openssl_socket_new(base, -1, ssl, BUFFEREVENT_SSL_ACCEPTING,
						     BEV_OPT_CLOSE_ON_FREE)
		    : NULL;
	if (!stream)
		g_error("out of memory");
	return stream;
}

static bool load_identity(SSL_CTX *context, const char *certificate_pem, const char *key_pem)
{
	BIO *certificate_text = BIO_new_mem_buf(certificate_pem, -1);
	BIO *key_text = BIO_new_mem_buf(key_pem, -1);
	X509 *certificate = PEM_read_bio_X509(certificate_text, NULL, NULL, NULL);
	EVP_PKEY *key = PEM_read_bio_PrivateKey(key_text, NULL, NULL, "");
	bool loaded = certificate && key &&
		      SSL_CTX_use_cert_and_key(context, certificate, key, NULL, true);
	EVP_PKEY_free(key);
	X509_free(certificate);
	BIO_free(key_text);
	BIO_free(certificate_text);
	return loaded;
}

struct http_tls *http_tls_new(const char *certificate_pem, const char *key_pem, GError **error)
{
	SSL_CTX *context = SSL_CTX_new(TLS_server_method());
	if (!context || !load_identity(context, certificate_pem, key_pem)) {
		const char *reason = ERR_reason_error_string(ERR_get_error());
		ERR_clear_error();
		SSL_CTX_free(context);
		return error_set(error, ERROR_INVALID, "cannot use the certificate and key: %s",
				 reason ?: "they are not in PEM form");
	}
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);

	struct http_tls *tls = g_new(struct http_tls, 1);
	*tls = (struct http_tls){new_stream, context};
	return tls;
}

void http_tls_free(struct http_tls *tls)
{
	if (tls)
		SSL_CTX_free(tls->context);
	g_free(tls);
}
