#include "daemon/options.h"

#include <grp.h>

#include "api/api.h"
#include "base/error.h"
#include "base/name.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/etcd.h"
#include "os/log.h"

#define DEFAULT_ROOT "/var/lib/berth"
#define DEFAULT_CDI_DIR "/var/run/cdi"
#define DEFAULT_CALL_TIMEOUT "2m"
#define DEFAULT_NODE_TTL "10s"

/* What needs converting before it is an option. */
struct raw_options {
	char *group;
	char *call_timeout;
	char *node_ttl;
	char *log_level;
	gboolean adopt;
	gboolean move_catalog;
	gboolean version;
};

/* A "filename" is taken byte for byte, whatever the locale. */
#define TEXT(name, target, value, help)                                                            \
	{                                                                                          \
		name, 0, 0, G_OPTION_ARG_FILENAME, target, help, value                             \
	}
#define FLAG(name, target, help)                                                                   \
	{                                                                                          \
		name, 0, 0, G_OPTION_ARG_NONE, target, help                                        \
	}

static bool read_arguments(struct options *options, struct raw_options *raw, int argc, char **argv,
			   GError **error)
{
	const GOptionEntry entries[] = {
		TEXT("root", &options->root, "DIR",
		     "Keep state and mounts here (BERTH_ROOT, or " DEFAULT_ROOT ")"),
		TEXT("node", &options->node, "NAME",
		     "This node's name (the one it last had, at first the host's)"),
		TEXT("group", &raw->group, "GROUP", "Let this group use berth, as root can"),
		TEXT("cdi-dir", &options->cdi_dir, "DIR",
		     "Where CDI specs are written (" DEFAULT_CDI_DIR ")"),
		TEXT("call-timeout", &raw->call_timeout, "D",
		     "Deadline of one call to a plugin (" DEFAULT_CALL_TIMEOUT ")"),
		FLAG("adopt", &raw->adopt, "Take over the mounts in a root that has no store"),
		TEXT("volume-plugin-socket", &options->volume_plugin_socket, "PATH",
		     "Serve Docker's and Podman's volume protocol here"),
		TEXT("metrics-listen", &options->metrics_address, "IP:PORT",
		     "Also serve /metrics, and nothing else, over TCP"),
		TEXT("web-listen", &options->web_address, "IP:PORT",
		     "Serve a read-only status page here"),
		TEXT("web-token-file", &options->web_token_file, "FILE",
		     "Its password, which any address but loopback needs"),
		{"web-host", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->web_hosts,
		 "A name that browsers call it by, beside this host's", "NAME"},
		TEXT("on-event", &options->event_program, "PROGRAM",
		     "Run this for each warning, with the event as JSON on its input"),
		TEXT("log-level", &raw->log_level, "LEVEL", "debug, info, warning or error (info)"),
		TEXT("etcd", &options->etcd_urls, "URL[,URL...]",
		     "Share the catalog with other hosts, in etcd"),
		TEXT("etcd-prefix", &options->etcd_prefix, "PREFIX", "Keep all keys under this"),
		TEXT("etcd-ca-file", &options->etcd_ca_file, "FILE", "Trust this CA for etcd"),
		TEXT("etcd-cert-file", &options->etcd_cert_file, "FILE", "Client certificate"),
		TEXT("etcd-key-file", &options->etcd_key_file, "FILE", "Its key"),
		TEXT("etcd-user", &options->etcd_user, "NAME", "Log in to etcd as this user"),
		TEXT("etcd-password-file", &options->etcd_password_file, "FILE", "Its password"),
		TEXT("secret-key-file", &options->secret_key_file, "FILE",
		     "The key, shared by all hosts, that encrypts what goes to etcd"),
		TEXT("node-ttl", &raw->node_ttl, "D",
		     "A host that is silent this long is lost (" DEFAULT_NODE_TTL ")"),
		FLAG("move-catalog", &raw->move_catalog,
		     "Move this root's own catalog into etcd, then exit"),
		FLAG("version", &raw->version, "Print the version"),
		{0},
	};
	g_autoptr(GOptionContext) context = g_option_context_new(NULL);
	g_option_context_set_summary(
		context, "Hosts CSI drivers, DRA drivers and device plugins. It stays in "
			 "the foreground and logs\nto standard error. Stopping it leaves "
			 "mounts, holders and plugins alone.");
	g_option_context_set_description(context, "Example:\n  berthd --group berth\n");
	g_option_context_add_main_entries(context, entries, NULL);
	if (!g_option_context_parse(context, &argc, &argv, error))
		return false;
	return argc <= 1 || error_set(error, ERROR_INVALID, "unexpected argument \"%s\"", argv[1]);
}

static bool parse_interval(const char *flag, const char *text, int64_t *interval_ms, GError **error)
{
	if (!duration_parse(text, interval_ms, error))
		return error_prefix(error, "%s", flag);
	return *interval_ms > 0 || error_set(error, ERROR_INVALID, "%s must be more than 0", flag);
}

static bool parse_group(const char *text, gid_t *group, GError **error)
{
	guint64 number = API_NO_GROUP;
	if (text && !g_ascii_string_to_unsigned(text, 10, 0, API_NO_GROUP - 1, &number, NULL)) {
		const struct group *entry = getgrnam(text);
		if (!entry)
			return error_set(error, ERROR_INVALID, "--group: there is no group \"%s\"",
					 text);
		number = entry->gr_gid;
	}
	*group = number;
	return true;
}

static bool settle_directory(const char *flag, char **path, const char *fallback, GError **error)
{
	const char *given = *path ?: fallback;
	if (!*given || !g_utf8_validate(given, -1, NULL))
		return error_set(error, ERROR_INVALID, "%s must be a path in UTF-8", flag);

	g_autofree char *absolute = g_canonicalize_filename(given, NULL);
	text_set(path, absolute);
	return true;
}

static bool convert(struct options *options, const struct raw_options *raw, GError **error)
{
	const char *root = g_getenv("BERTH_ROOT");
	options->adopt = raw->adopt;
	options->move_catalog = raw->move_catalog;
	options->version = raw->version;
	options->node_given = options->node;
	if (!options->node)
		options->node = g_strdup(g_get_host_name());
	if (!options->web_address && (options->web_token_file || options->web_hosts))
		return error_set(error, ERROR_INVALID,
				 "--web-token-file and --web-host go with --web-listen");
	return (!options->node_given || name_check("node", options->node, error)) &&
	       settle_directory("--root", &options->root, text_is_empty(root) ? DEFAULT_ROOT : root,
				error) &&
	       settle_directory("--cdi-dir", &options->cdi_dir, DEFAULT_CDI_DIR, error) &&
	       parse_group(raw->group, &options->group, error) &&
	       parse_interval("--call-timeout", raw->call_timeout ?: DEFAULT_CALL_TIMEOUT,
			      &options->call_timeout_ms, error) &&
	       parse_interval("--node-ttl", raw->node_ttl ?: DEFAULT_NODE_TTL,
			      &options->node_ttl_ms, error) &&
	       etcd_options_check(options, error) &&
	       (!raw->log_level || log_set_level(raw->log_level, error));
}

bool options_parse(struct options *options, int argc, char **argv, GError **error)
{
	struct raw_options raw = {0};
	*options = (struct options){0};
	bool parsed =
		read_arguments(options, &raw, argc, argv, error) && convert(options, &raw, error);
	g_free(raw.group);
	g_free(raw.call_timeout);
	g_free(raw.node_ttl);
	g_free(raw.log_level);
	return parsed;
}

void options_clear(struct options *options)
{
	g_free(options->root);
	g_free(options->node);
	g_free(options->cdi_dir);
	g_free(options->volume_plugin_socket);
	g_free(options->metrics_address);
	g_free(options->event_program);
	g_free(options->web_address);
	g_free(options->web_token_file);
	g_strfreev(options->web_hosts);
	g_free(options->etcd_urls);
	g_free(options->etcd_prefix);
	g_free(options->etcd_ca_file);
	g_free(options->etcd_cert_file);
	g_free(options->etcd_key_file);
	g_free(options->etcd_user);
	g_free(options->etcd_password_file);
	g_free(options->secret_key_file);
}
