/* berthd's flags for etcd, and the shared store that they describe. */
#pragma once

#include "store/etcd_client.h"
#include "store/store.h"

/* As they were given. */
struct etcd_flags {
	char *urls; /* NULL on a lone host */
	char *prefix;
	char *node_ttl;
	char *ca_file;
	char *cert_file;
	char *cert_key_file;
	char *user;
	char *password_file;
	char *key_file;
	gboolean move_catalog;
};

GOptionGroup *etcd_flags_group(struct etcd_flags *flags);
void etcd_flags_clear(struct etcd_flags *flags);
/* For mistakes of usage. It reads no file. */
bool etcd_flags_check(const struct etcd_flags *flags, GError **error);

struct etcd_link {
	struct store *store; /* encrypts if there is a key */
	struct etcd_client *client;
	const char *key_id; /* or NULL */
	int64_t ttl_ms;

	struct store *plain_store;
	struct cipher *cipher;
	struct rpc_tls *tls;
};

/* Reads the files that the flags name. It does not wait for etcd. */
struct etcd_link *etcd_link_new(struct loop *loop, const struct etcd_flags *flags, GError **error);
/* Once its store has been stopped, and the loop has settled. */
void etcd_link_free(struct etcd_link *link);
