#include "daemon/etcd.h"

#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/units.h"
#include "cluster/shared.h"
#include "rpc/tls.h"
#include "store/etcd.h"
#include "store/etcd_endpoints.h"
#include "store/lease.h"
#include "store/sealed.h"

#define DEFAULT_PREFIX "/berth/"
#define MAX_PREFIX_BYTES 128
#define MAX_TTL_MS (60 * 60 * 1000)
#define MAX_CREDENTIAL_BYTES 4096

GOptionGroup *etcd_flags_group(struct etcd_flags *flags)
{
	/* As file names, so that GLib passes the bytes on whatever the locale. */
	const GOptionArg text = G_OPTION_ARG_FILENAME;
	const GOptionEntry entries[] = {
		{"etcd", 0, 0, text, &flags->urls,
		 "Share the catalog with other hosts, in this etcd", "URL[,URL...]"},
		{"node-ttl", 0, 0, text, &flags->node_ttl,
		 "How long a silent host stays up, and leads (default 15s)", "DURATION"},
		{"etcd-key-file", 0, 0, text, &flags->key_file,
		 "Encrypt the catalog with this key; secrets need one", "FILE"},
		{"etcd-prefix", 0, 0, text, &flags->prefix,
		 "Keep all keys under this (default " DEFAULT_PREFIX ")", "PREFIX"},
		{"etcd-ca-file", 0, 0, text, &flags->ca_file,
		 "Trust these authorities, not the system's", "FILE"},
		{"etcd-client-cert-file", 0, 0, text, &flags->cert_file,
		 "Show etcd this certificate", "FILE"},
		{"etcd-client-key-file", 0, 0, text, &flags->cert_key_file,
		 "That certificate's private key", "FILE"},
		{"etcd-user", 0, 0, text, &flags->user, "Log in to etcd as this user", "NAME"},
		{"etcd-password-file", 0, 0, text, &flags->password_file, "That user's password",
		 "FILE"},
		{"move-catalog", 0, 0, G_OPTION_ARG_NONE, &flags->move_catalog,
		 "Move this root's own catalog into etcd, then exit"},
		{0},
	};
	GOptionGroup *group = g_option_group_new(
		"cluster", "Cluster Options:", "Show the options for many hosts", NULL, NULL);
	g_option_group_add_entries(group, entries);
	return group;
}

void etcd_flags_clear(struct etcd_flags *flags)
{
	g_free(flags->urls);
	g_free(flags->prefix);
	g_free(flags->node_ttl);
	g_free(flags->ca_file);
	g_free(flags->cert_file);
	g_free(flags->cert_key_file);
	g_free(flags->user);
	g_free(flags->password_file);
	g_free(flags->key_file);
	*flags = (struct etcd_flags){0};
}

static bool ttl_parse(const char *text, int64_t *ttl_ms, GError **error)
{
	*ttl_ms = CLUSTER_DEFAULT_TTL_MS;
	if (text && !duration_parse(text, ttl_ms, error))
		return error_prefix(error, "--node-ttl");
	if (*ttl_ms <= 0 || *ttl_ms > MAX_TTL_MS)
		return error_set(error, ERROR_INVALID, "--node-ttl must be above 0 and at most 1h");
	/* etcd would raise it anyway. */
	*ttl_ms = MAX(*ttl_ms, LEASE_MIN_TTL_MS);
	return true;
}

bool etcd_flags_check(const struct etcd_flags *flags, GError **error)
{
	bool has_tls_files = flags->ca_file || flags->cert_file || flags->cert_key_file;
	if (!ttl_parse(flags->node_ttl, &(int64_t){0}, error))
		return false;
	if (!flags->urls && (has_tls_files || flags->prefix || flags->user ||
			     flags->password_file || flags->key_file || flags->move_catalog))
		return error_set(
			error, ERROR_INVALID,
			"--move-catalog and the flags that start with --etcd- need --etcd");
	if (!flags->urls)
		return true;

	bool tls = false;
	g_auto(GStrv) addresses = etcd_endpoints_parse(flags->urls, &tls, error);
	if (!addresses)
		return error_prefix(error, "--etcd");
	if (has_tls_files && !tls)
		return error_set(error, ERROR_INVALID, "certificates need https:// URLs in --etcd");
	if (!flags->cert_file != !flags->cert_key_file)
		return error_set(error, ERROR_INVALID,
				 "--etcd-client-cert-file and --etcd-client-key-file go together");
	if (!flags->user != !flags->password_file)
		return error_set(error, ERROR_INVALID,
				 "--etcd-user and --etcd-password-file go together");
	if (flags->prefix && (!*flags->prefix || strlen(flags->prefix) > MAX_PREFIX_BYTES))
		return error_set(error, ERROR_INVALID, "--etcd-prefix must have 1 to %d bytes",
				 MAX_PREFIX_BYTES);
	return true;
}

/* The first line, without what an editor adds around it. */
static char *password_read(const char *path, GError **error)
{
	g_autofree char *text = file_read(path, MAX_CREDENTIAL_BYTES, NULL, error);
	if (!text)
		return error_prefix(error, "--etcd-password-file");

	const char *line = g_str_has_prefix(text, "\xef\xbb\xbf") ? text + 3 : text;
	size_t size_bytes = strcspn(line, "\r\n");
	if (size_bytes == 0)
		return error_set(error, ERROR_INVALID,
				 "--etcd-password-file: %s has no password on its first line",
				 path);
	return g_strndup(line, size_bytes);
}

static bool read_key(struct etcd_link *link, const char *path, GError **error)
{
	size_t size_bytes = 0;
	g_autofree char *secret = file_read(path, MAX_CREDENTIAL_BYTES, &size_bytes, error);
	link->cipher = secret ? cipher_new(secret, size_bytes, error) : NULL;
	if (!link->cipher)
		return error_prefix(error, "--etcd-key-file");

	explicit_bzero(secret, size_bytes);
	link->key_id = cipher_key_id(link->cipher);
	return true;
}

static bool make_client(struct etcd_link *link, struct loop *loop, const struct etcd_flags *flags,
			GError **error)
{
	bool tls = false;
	g_auto(GStrv) addresses = etcd_endpoints_parse(flags->urls, &tls, error);
	if (!addresses)
		return false;

	struct rpc_tls_options files = {flags->ca_file, flags->cert_file, flags->cert_key_file};
	if (tls && !(link->tls = rpc_tls_new(&files, error)))
		return false;

	g_autofree char *password = NULL;
	if (flags->user && !(password = password_read(flags->password_file, error)))
		return false;
	link->client = etcd_client_new(
		loop, &(struct etcd_options){addresses, link->tls, flags->user, password});
	return true;
}

struct etcd_link *etcd_link_new(struct loop *loop, const struct etcd_flags *flags, GError **error)
{
	struct etcd_link *link = g_new0(struct etcd_link, 1);
	if (!ttl_parse(flags->node_ttl, &link->ttl_ms, error) ||
	    (flags->key_file && !read_key(link, flags->key_file, error)) ||
	    !make_client(link, loop, flags, error)) {
		etcd_link_free(link);
		return NULL;
	}

	const char *given = flags->prefix ?: DEFAULT_PREFIX;
	g_autofree char *prefix = g_strconcat(given, g_str_has_suffix(given, "/") ? "" : "/", NULL);
	link->plain_store = etcd_store_new(link->client, prefix);
	link->store = sealed_store_new(link->plain_store, link->cipher);
	return link;
}

void etcd_link_free(struct etcd_link *link)
{
	if (!link)
		return;

	store_free(link->store);
	store_free(link->plain_store);
	etcd_client_free(link->client);
	cipher_free(link->cipher);
	g_clear_pointer(&link->tls, rpc_tls_free);
	g_free(link);
}
