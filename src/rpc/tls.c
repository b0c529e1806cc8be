#include "rpc/tls.h"

#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/error.h"
#include "rpc/link.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SSL_CTX, SSL_CTX_free)

static const char *reason_of(unsigned long code)
{
	if (ERR_SYSTEM_ERROR(code))
		return g_strerror(ERR_GET_REASON(code));
	return ERR_reason_error_string(code);
}

static bool fail_on_file(GError **error, const char *what, const char *path)
{
	const char *reason = reason_of(ERR_get_error());
	ERR_clear_error();
	return error_set(error, ERROR_INVALID, "cannot use %s as %s: %s", path, what,
			 reason ?: "it is not in PEM form");
}

static struct bufferevent *wrap(const struct rpc_tls *tls, struct event_base *base, int fd,
				const char *host)
{
	SSL *ssl = SSL_new(tls->context);
	if (!ssl)
		g_error("out of memory");
	if (!X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host)) {
		SSL_set1_host(ssl, host);
		SSL_set_tlsext_host_name(ssl, host);
	}

	struct bufferevent *stream =
		bufferevent_openssl_socket_new(base, fd, ssl, BUFFEREVENT_SSL_CONNECTING,
					       BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
	/* HTTP/2 has its own framing, so a cut cannot pass for an end. */
	bufferevent_openssl_set_allow_dirty_shutdown(stream, true);
	return stream;
}

static char *explain(struct bufferevent *stream)
{
	long verdict = SSL_get_verify_result(bufferevent_openssl_get_ssl(stream));
	if (verdict != X509_V_OK)
		return g_strdup_printf("TLS: the peer's certificate is not trusted: %s",
				       X509_verify_cert_error_string(verdict));

	for (unsigned long code; (code = bufferevent_get_openssl_error(stream));)
		if (ERR_GET_LIB(code) == ERR_LIB_SSL && reason_of(code))
			return g_strdup_printf("TLS: %s", reason_of(code));
	return NULL;
}

/* Without this OpenSSL would ask on the terminal. */
static int give_no_passphrase(char *buffer, int size, int writing, void *data)
{
	return -1;
}

static bool load_files(SSL_CTX *context, const struct rpc_tls_options *options, GError **error)
{
	if (!options->cert_file != !options->key_file)
		return error_set(error, ERROR_INVALID,
				 "a client certificate and its key must be given together");
	if (!options->ca_file)
		SSL_CTX_set_default_verify_paths(context);
	else if (!SSL_CTX_load_verify_locations(context, options->ca_file, NULL))
		return fail_on_file(error, "a certificate authority", options->ca_file);
	if (!options->cert_file)
		return true;

	SSL_CTX_set_default_passwd_cb(context, give_no_passphrase);
	if (!SSL_CTX_use_certificate_chain_file(context, options->cert_file))
		return fail_on_file(error, "a client certificate", options->cert_file);
	if (!SSL_CTX_use_PrivateKey_file(context, options->key_file, SSL_FILETYPE_PEM) ||
	    !SSL_CTX_check_private_key(context))
		return fail_on_file(error, "the client certificate's key", options->key_file);
	return true;
}

struct rpc_tls *rpc_tls_new(const struct rpc_tls_options *options, GError **error)
{
	static const unsigned char protocols[] = {2, 'h', '2'};
	g_autoptr(SSL_CTX) context = SSL_CTX_new(TLS_client_method());
	if (!context)
		return error_set(error, ERROR_FAILED, "cannot start OpenSSL");
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	SSL_CTX_set_alpn_protos(context, protocols, sizeof(protocols));
	if (!load_files(context, options, error))
		return NULL;

	struct rpc_tls *tls = g_new(struct rpc_tls, 1);
	*tls = (struct rpc_tls){wrap, explain, g_steal_pointer(&context)};
	return tls;
}

void rpc_tls_free(struct rpc_tls *tls)
{
	if (tls)
		SSL_CTX_free(tls->context);
	g_free(tls);
}
