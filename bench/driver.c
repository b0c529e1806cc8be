/* berth-bench-driver [--attach] NAME SOCKET LOG [REGISTRATION_SOCKET]
 *
 * The node half of a CSI driver that stages and publishes nothing; with --attach also a controller,
 * which attaches nothing. It only makes and removes the target directory, as CSI demands, and
 * appends to LOG a line for each call as it arrives: microseconds on CLOCK_MONOTONIC, the method
 * and the volume. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "csi/types.h"
#include "os/socket.h"
#include "proto/csi.pb-c.h"
#include "proto/registration.pb-c.h"
#include "rpc/server.h"

struct driver {
	char *name;
	char *socket;
	int log;
	bool attaches;
};

static void note(const struct driver *driver, const char *what, const char *volume)
{
	dprintf(driver->log, "%" PRId64 " %s %s\n", g_get_monotonic_time(), what, volume);
}

static void note_and_reply(struct rpc_exchange *exchange, const struct driver *driver,
			   const char *volume, const ProtobufCMessage *reply)
{
	note(driver, strrchr(rpc_exchange_path(exchange), '/') + 1, volume);
	Csi__Empty empty = CSI__EMPTY__INIT;
	rpc_reply(exchange, reply ?: &empty.base);
}

static void confirm(struct rpc_exchange *exchange, const void *request, void *data)
{
	const Csi__ValidateRequest *asked = request;
	Csi__Confirmed confirmed = CSI__CONFIRMED__INIT;
	Csi__ValidateResponse reply = CSI__VALIDATE_RESPONSE__INIT;
	confirmed.n_volume_capabilities = asked->n_volume_capabilities;
	confirmed.volume_capabilities = asked->volume_capabilities;
	reply.confirmed = &confirmed;
	note_and_reply(exchange, data, asked->volume_id, &reply.base);
}

static void probe(struct rpc_exchange *exchange, const void *request, void *data)
{
	Csi__BoolValue ready = CSI__BOOL_VALUE__INIT;
	Csi__ProbeResponse reply = CSI__PROBE_RESPONSE__INIT;
	ready.value = true;
	reply.ready = &ready;
	note_and_reply(exchange, data, "-", &reply.base);
}

static void get_plugin_info(struct rpc_exchange *exchange, const void *request, void *data)
{
	const struct driver *driver = data;
	Csi__PluginInfo reply = CSI__PLUGIN_INFO__INIT;
	reply.name = driver->name;
	reply.vendor_version = BERTH_VERSION;
	note_and_reply(exchange, driver, "-", &reply.base);
}

/* With 0 there is none. */
static void reply_capability(struct rpc_exchange *exchange, const struct driver *driver, int type)
{
	Csi__CapabilityType service = CSI__CAPABILITY_TYPE__INIT;
	Csi__Capability capability = CSI__CAPABILITY__INIT;
	Csi__Capabilities reply = CSI__CAPABILITIES__INIT;
	service.type = type;
	capability.service = &service;
	reply.n_capabilities = type != 0;
	reply.capabilities = (Csi__Capability *[]){&capability};
	note_and_reply(exchange, driver, "-", &reply.base);
}

static void get_plugin_capabilities(struct rpc_exchange *exchange, const void *request, void *data)
{
	const struct driver *driver = data;
	reply_capability(exchange, driver, driver->attaches ? CSI_PLUGIN_CONTROLLER_SERVICE : 0);
}

static void get_controller_capabilities(struct rpc_exchange *exchange, const void *request,
					void *data)
{
	reply_capability(exchange, data, CSI_CONTROLLER_CAN_PUBLISH);
}

static void get_node_capabilities(struct rpc_exchange *exchange, const void *request, void *data)
{
	reply_capability(exchange, data, CSI_NODE_CAN_STAGE);
}

static void attach(struct rpc_exchange *exchange, const void *request, void *data)
{
	note_and_reply(exchange, data, ((const Csi__AttachRequest *)request)->volume_id, NULL);
}

static void detach(struct rpc_exchange *exchange, const void *request, void *data)
{
	note_and_reply(exchange, data, ((const Csi__DetachRequest *)request)->volume_id, NULL);
}

static void get_node_info(struct rpc_exchange *exchange, const void *request, void *data)
{
	Csi__NodeInfo reply = CSI__NODE_INFO__INIT;
	reply.node_id = "bench";
	note_and_reply(exchange, data, "-", &reply.base);
}

static void stage(struct rpc_exchange *exchange, const void *request, void *data)
{
	note_and_reply(exchange, data, ((const Csi__StageRequest *)request)->volume_id, NULL);
}

static void unstage(struct rpc_exchange *exchange, const void *request, void *data)
{
	note_and_reply(exchange, data, ((const Csi__PathRequest *)request)->volume_id, NULL);
}

static void publish(struct rpc_exchange *exchange, const void *request, void *data)
{
	const Csi__PublishRequest *wanted = request;
	mkdir(wanted->target_path, 0755);
	note_and_reply(exchange, data, wanted->volume_id, NULL);
}

static void unpublish(struct rpc_exchange *exchange, const void *request, void *data)
{
	const Csi__PathRequest *wanted = request;
	rmdir(wanted->path);
	note_and_reply(exchange, data, wanted->volume_id, NULL);
}

static void get_info(struct rpc_exchange *exchange, const void *request, void *data)
{
	const struct driver *driver = data;
	Registration__PluginInfo reply = REGISTRATION__PLUGIN_INFO__INIT;
	reply.type = "CSIPlugin";
	reply.name = driver->name;
	reply.endpoint = driver->socket;
	reply.n_supported_versions = 1;
	reply.supported_versions = (char *[]){"1.0.0"};
	note_and_reply(exchange, driver, "-", &reply.base);
}

static void hear_verdict(struct rpc_exchange *exchange, const void *request, void *data)
{
	const Registration__Status *status = request;
	note_and_reply(exchange, data, status->plugin_registered ? "accepted" : "refused", NULL);
}

static const struct rpc_method methods[] = {
	{"/csi.v1.Identity/GetPluginInfo", &csi__empty__descriptor, get_plugin_info},
	{"/csi.v1.Identity/GetPluginCapabilities", &csi__empty__descriptor,
	 get_plugin_capabilities},
	{"/csi.v1.Identity/Probe", &csi__empty__descriptor, probe},
	{"/csi.v1.Controller/ControllerGetCapabilities", &csi__empty__descriptor,
	 get_controller_capabilities},
	{"/csi.v1.Controller/ValidateVolumeCapabilities", &csi__validate_request__descriptor,
	 confirm},
	{"/csi.v1.Controller/ControllerPublishVolume", &csi__attach_request__descriptor, attach},
	{"/csi.v1.Controller/ControllerUnpublishVolume", &csi__detach_request__descriptor, detach},
	{"/csi.v1.Node/NodeGetCapabilities", &csi__empty__descriptor, get_node_capabilities},
	{"/csi.v1.Node/NodeGetInfo", &csi__empty__descriptor, get_node_info},
	{"/csi.v1.Node/NodeStageVolume", &csi__stage_request__descriptor, stage},
	{"/csi.v1.Node/NodeUnstageVolume", &csi__path_request__descriptor, unstage},
	{"/csi.v1.Node/NodePublishVolume", &csi__publish_request__descriptor, publish},
	{"/csi.v1.Node/NodeUnpublishVolume", &csi__path_request__descriptor, unpublish},
	{"/pluginregistration.Registration/GetInfo", &registration__empty__descriptor, get_info},
	{"/pluginregistration.Registration/NotifyRegistrationStatus",
	 &registration__status__descriptor, hear_verdict},
	{0},
};

static struct rpc_server *serve(struct loop *loop, const char *socket, struct driver *driver)
{
	g_autoptr(GError) error = NULL;
	int fd = socket_listen(socket, 0600, &error);
	if (fd < 0) {
		g_printerr("%s\n", error->message);
		exit(EXIT_FAILURE);
	}
	return rpc_server_new(loop, fd, methods, driver);
}

int main(int argc, char **argv)
{
	bool attaches = argc > 1 && g_str_equal(argv[1], "--attach");
	argc -= attaches;
	argv += attaches;
	if (argc != 4 && argc != 5) {
		g_printerr("usage: berth-bench-driver [--attach] NAME SOCKET LOG "
			   "[REGISTRATION_SOCKET]\n");
		return 2;
	}
	struct driver driver = {argv[1], argv[2],
				open(argv[3], O_WRONLY | O_CREAT | O_APPEND, 0600), attaches};
	if (driver.log < 0) {
		perror(argv[3]);
		return EXIT_FAILURE;
	}

	struct loop *loop = loop_new();
	loop_stop_on_signals(loop);
	struct rpc_server *service = serve(loop, driver.socket, &driver);
	note(&driver, "Announce", "-");
	struct rpc_server *registrar = argv[4] ? serve(loop, argv[4], &driver) : NULL;
	note(&driver, "Listen", "-");
	loop_run(loop);
	rpc_server_free(registrar);
	rpc_server_free(service);
	loop_free(loop);
	return EXIT_SUCCESS;
}
