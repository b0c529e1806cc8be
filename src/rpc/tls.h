/* TLS for channels. Only programs that call rpc_tls_new link OpenSSL. */
#pragma once

#include <glib.h>

struct rpc_tls;

/* Paths of PEM files. */
struct rpc_tls_options {
	const char *ca_file;   /* NULL means the system's authorities */
	const char *cert_file; /* the client's certificate and its key: both or neither */
	const char *key_file;
};

/* The peer's certificate must name the host or IP address that the channel was given. */
struct rpc_tls *rpc_tls_new(const struct rpc_tls_options *options, GError **error);
void rpc_tls_free(struct rpc_tls *tls);
