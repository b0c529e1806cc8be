/* berthd's command line, checked and with its defaults filled in. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct options {
	char *root;
	char *node; /* the host's name, unless given; a root may remember another */
	bool node_given;
	char *cdi_dir;
	gid_t group; /* or API_NO_GROUP */
	int64_t call_timeout_ms;
	bool adopt;
	bool version;
	char *volume_plugin_socket; /* this and the strings below may be NULL */
	char *metrics_address;
	char *event_program;
	char *web_address;
	char *web_token_file;
	char **web_hosts;

	char *etcd_urls; /* separated by commas */
	char *etcd_prefix;
	char *etcd_ca_file;
	char *etcd_cert_file;
	char *etcd_key_file;
	char *etcd_user;
	char *etcd_password_file;
	char *secret_key_file;
	int64_t node_ttl_ms;
	bool move_catalog;
};

/* Answers --help itself, and exits. Clear the options even after a failure. */
bool options_parse(struct options *options, int argc, char **argv, GError **error);
void options_clear(struct options *options);
