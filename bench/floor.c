/* berth-bench-floor SOCKET DIRECTORY
 *
 * The least that any durable host must do to publish a volume: commit one row to SQLite, then stage
 * and publish over a connection that is already open. It does so for each line on its standard
 * input, which names the volume, and prints when it began, in microseconds on CLOCK_MONOTONIC. */
#include <inttypes.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>

#include "proto/csi.pb-c.h"
#include "rpc/channel.h"

static void require(bool condition, const char *complaint)
{
	if (!condition) {
		g_printerr("%s\n", complaint);
		exit(EXIT_FAILURE);
	}
}

static void execute(sqlite3 *database, const char *statements)
{
	int result = sqlite3_exec(database, statements, NULL, NULL, NULL);
	require(result == SQLITE_OK, sqlite3_errmsg(database));
}

static void on_done(const struct rpc_result *result, void *done)
{
	require(result->code == RPC_OK, result->message);
	*(bool *)done = true;
}

static void call(struct loop *loop, struct rpc_channel *channel, const char *path,
		 const ProtobufCMessage *message)
{
	bool done = false;
	rpc_call_start(channel, &(struct rpc_request){path, message, &csi__empty__descriptor},
		       on_done, &done);
	while (!done)
		loop_turn(loop);
}

int main(int argc, char **argv)
{
	require(argc == 3, "usage: berth-bench-floor SOCKET DIRECTORY");
	(void)signal(SIGPIPE, SIG_IGN);
	g_autofree char *file = g_build_filename(argv[2], "floor.db", NULL);
	g_autofree char *target = g_build_filename(argv[2], "target", NULL);
	sqlite3 *database = NULL;
	require(sqlite3_open(file, &database) == SQLITE_OK, "cannot open the database");
	execute(database,
		"PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE t(intent)");
	struct loop *loop = loop_new();
	struct rpc_channel *channel =
		rpc_channel_new(loop, &(struct rpc_channel_options){.path = argv[1]});

	char volume[64];
	while (fgets(volume, sizeof(volume), stdin)) {
		Csi__StageRequest stage = CSI__STAGE_REQUEST__INIT;
		Csi__PublishRequest publish = CSI__PUBLISH_REQUEST__INIT;
		stage.volume_id = publish.volume_id = g_strchomp(volume);
		publish.target_path = target;

		int64_t began_us = g_get_monotonic_time();
		execute(database, "INSERT INTO t VALUES (zeroblob(200))");
		call(loop, channel, "/csi.v1.Node/NodeStageVolume", &stage.base);
		call(loop, channel, "/csi.v1.Node/NodePublishVolume", &publish.base);
		printf("%" PRId64 "\n", began_us);
		(void)fflush(stdout);
	}
	rpc_channel_free(channel);
	loop_free(loop);
	sqlite3_close(database);
	return EXIT_SUCCESS;
}
