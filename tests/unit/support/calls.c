#include "support/calls.h"

void outcome_clear(struct outcome *outcome)
{
	if (outcome->replies)
		g_string_free(outcome->replies, true);
	g_free(outcome->message);
}

const char *text_of(const void *message)
{
	return ((const Registration__PluginInfo *)message)->name;
}

static void on_message(const void *message, void *data)
{
	struct outcome *outcome = data;
	assert_int_equal(outcome->done, 0);
	g_string_append_printf(outcome->replies, "%s,", text_of(message));
}

static void on_done(const struct rpc_result *result, void *data)
{
	struct outcome *outcome = data;
	assert_int_equal(outcome->done++, 0);
	outcome->code = result->code;
	outcome->from_peer = result->from_peer;
	outcome->sent = result->sent;
	outcome->message = g_strdup(result->message);
	if (result->reply)
		g_string_append(outcome->replies, text_of(result->reply));
}

void start_call(struct outcome *outcome, struct rpc_channel *channel, const char *path,
		const char *text, int64_t timeout_ms)
{
	struct rpc_request request = {path, TEXT_MESSAGE(text), TEXT_TYPE, timeout_ms,
				      (const char *[]){"token", "letmein", NULL}};
	*outcome = (struct outcome){.replies = g_string_new(NULL)};
	outcome->call = rpc_call_start(channel, &request, on_done, outcome);
	assert_int_equal(outcome->done, 0);
}

void start_stream(struct outcome *outcome, struct rpc_channel *channel, const char *path,
		  const char *text)
{
	struct rpc_request request = {path, TEXT_MESSAGE(text ?: "hi"), TEXT_TYPE,
				      .keeps_open = !text};
	*outcome = (struct outcome){.replies = g_string_new(NULL)};
	outcome->call = rpc_stream_start(channel, &request, on_message, on_done, outcome);
}

void expect_status(struct loop *loop, struct outcome *outcome, enum rpc_code code, const char *part)
{
	run_until(loop, outcome->done);
	assert_contains(outcome->message, part);
	assert_string_equal(rpc_code_name(outcome->code), rpc_code_name(code));
}

void expect_replies(struct loop *loop, struct outcome *outcome, const char *replies)
{
	run_until(loop, outcome->done);
	assert_string_equal(outcome->message, "");
	assert_int_equal(outcome->code, RPC_OK);
	assert_true(outcome->from_peer && outcome->sent);
	assert_true(g_str_equal(outcome->replies->str, replies));
}

void note_state(bool up, const char *reason, void *states)
{
	assert_true(up == !reason);
	g_string_append(states, up ? "up," : "down,");
}
