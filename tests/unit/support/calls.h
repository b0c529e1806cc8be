/* gRPC calls whose results a test can look at afterwards. Every message is a PluginInfo, of which
 * only the name is used. */
#pragma once

#include "proto/registration.pb-c.h"
#include "rpc/channel.h"
#include "support/run.h"

#define TEXT_TYPE (&registration__plugin_info__descriptor)
#define TEXT_MESSAGE(text)                                                                         \
	(&(Registration__PluginInfo){PROTOBUF_C_MESSAGE_INIT(TEXT_TYPE), .name = (char *)(text)}   \
		  .base)

struct outcome {
	struct rpc_call *call;
	unsigned int done; /* how many times */
	enum rpc_code code;
	bool from_peer;
	bool sent;
	char *message;
	GString *replies; /* each followed by a comma, on a stream */
};

typedef struct outcome Outcome;
void outcome_clear(struct outcome *outcome);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Outcome, outcome_clear)

const char *text_of(const void *message);

void start_call(struct outcome *outcome, struct rpc_channel *channel, const char *path,
		const char *text, int64_t timeout_ms);
/* Without a text, the request stays open. */
void start_stream(struct outcome *outcome, struct rpc_channel *channel, const char *path,
		  const char *text);

/* Waits for the call to end with that code and with that text in its message. */
void expect_status(struct loop *loop, struct outcome *outcome, enum rpc_code code,
		   const char *part);
/* Waits for success with exactly those replies. */
void expect_replies(struct loop *loop, struct outcome *outcome, const char *replies);

/* An rpc_state_fn that appends "up," or "down," to a GString. */
void note_state(bool up, const char *reason, void *states);
