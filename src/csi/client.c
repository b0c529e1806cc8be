#include "csi/client.h"

#include "base/each.h"
#include "base/error.h"
#include "base/secrets/mount_option.h"
#include "base/secrets/redact.h"
#include "base/text.h"
#include "csi/codec.h"
#include "csi/describe.h"
#include "csi/repeat.h"
#include "os/clock.h"
#include "rpc/channel.h"

struct csi_client {
	struct loop *loop;
	struct rpc_channel *channel; /* NULL once freed: the struct stays until its calls end */
	struct csi_info info;
	struct redactor *redactor;
	int64_t timeout_ms;
	char *only_undo_reason;
	GQueue calls;
	GHashTable
		*last_in_turn; /* from a volume's ID to the latest of its calls that take turns */

	loop_fn *idle_hook;
	void *idle_data;
	csi_secrets_fn *secrets_hook;
	void *secrets_data;
};

struct csi_call {
	GList link;
	struct csi_client *client;
	struct csi_question question;
	char **sensitive;
	struct rpc_call *rpc; /* NULL if it was never handed to the channel, or has ended */
	GError *objection;    /* why it was not */
	csi_done_fn *done;
	void *data;

	int64_t deadline_ms;
	ProtobufCMessage *message; /* kept only if it is sent later, or again */
	char *turn;                /* the ID of the volume for which it takes turns, or NULL */
	struct csi_call *next_in_turn;
	struct repeat *repeat;
};

struct csi_client *csi_client_new(struct loop *loop, struct rpc_channel *channel)
{
	struct csi_client *client = g_new0(struct csi_client, 1);
	client->loop = loop;
	client->channel = channel;
	client->redactor = redactor_new();
	client->timeout_ms = CSI_DEFAULT_TIMEOUT_MS;
	client->last_in_turn = g_hash_table_new(g_str_hash, g_str_equal);
	return client;
}

static void client_destroy(struct csi_client *client)
{
	schema_clear(&csi_info_schema, &client->info);
	redactor_free(client->redactor);
	g_hash_table_unref(client->last_in_turn);
	g_free(client->only_undo_reason);
	g_free(client);
}

void csi_client_free(struct csi_client *client)
{
	if (!client)
		return;

	client->channel = NULL;
	for (GList *link = client->calls.head; link; link = link->next)
		rpc_call_cancel(((struct csi_call *)link->data)->rpc);
	if (client->calls.length == 0)
		client_destroy(client);
}

void csi_client_set_timeout(struct csi_client *client, int64_t timeout_ms)
{
	client->timeout_ms = timeout_ms;
}

int64_t csi_client_timeout_ms(const struct csi_client *client)
{
	return client->timeout_ms;
}

void csi_client_only_undo(struct csi_client *client, const char *reason)
{
	text_set(&client->only_undo_reason, reason);
}

unsigned int csi_client_calls_in_flight(const struct csi_client *client)
{
	return client->calls.length;
}

void csi_client_set_idle_hook(struct csi_client *client, loop_fn *fn, void *data)
{
	client->idle_hook = fn;
	client->idle_data = data;
}

void csi_client_set_secrets_hook(struct csi_client *client, csi_secrets_fn *fn, void *data)
{
	client->secrets_hook = fn;
	client->secrets_data = data;
}

const struct csi_info *csi_client_info(const struct csi_client *client)
{
	return &client->info;
}

void csi_client_set_info(struct csi_client *client, const struct csi_info *info)
{
	schema_assign(&csi_info_schema, &client->info, info);
}

static void call_send_kept(struct csi_call *call);

static void call_finish(struct csi_call *call, const struct csi_result *result)
{
	struct csi_client *client = call->client;
	if (call->repeat && repeat_is_due(call->repeat, result)) {
		call->deadline_ms = clock_now_ms() + client->timeout_ms;
		call_send_kept(call);
		return;
	}
	if (call->repeat)
		result = repeat_conclude(call->repeat, client, result);

	if (call->next_in_turn)
		call_send_kept(call->next_in_turn);
	else if (call->turn)
		g_hash_table_remove(client->last_in_turn, call->turn);
	call->done(result, call->data);

	g_queue_unlink(&client->calls, &call->link);
	repeat_free(call->repeat);
	protobuf_c_message_free_unpacked(call->message, NULL);
	g_free(call->turn);
	g_clear_error(&call->objection);
	g_strfreev(call->sensitive);
	g_free(call);
	if (client->calls.length > 0)
		return;

	if (!client->channel)
		client_destroy(client);
	else if (client->idle_hook)
		client->idle_hook(client->idle_data);
}

/* `code_name` is NULL where the code is our own invention and would only mislead. */
static void call_fail(struct csi_call *call, struct csi_result result, enum error_kind kind,
		      const char *code_name, const char *message)
{
	g_autofree char *words = redactor_clean(call->client->redactor, call->sensitive, message,
						CSI_MAX_MESSAGE_BYTES);
	g_autoptr(GError) error =
		error_new(kind, "%s: %s%s%s", csi_method_name(call->question.method),
			  code_name ?: "", code_name && *words ? ": " : "", words);
	result.method = call->question.method;
	result.error = error;
	call_finish(call, &result);
}

static void report_objection(void *data)
{
	struct csi_call *call = data;
	const GError *why = call->objection;
	enum rpc_code code = error_is(why, ERROR_UNSUPPORTED) ? RPC_UNIMPLEMENTED
			     : error_is(why, ERROR_INVALID)   ? RPC_INVALID_ARGUMENT
							      : RPC_CANCELLED;
	call_fail(call, (struct csi_result){.code = code, .outcome = CSI_OUTCOME_NOT_SENT},
		  code == RPC_CANCELLED ? ERROR_UNAVAILABLE : ERROR_REFUSED, NULL, why->message);
}

static void report_status(struct csi_call *call, const struct rpc_result *status)
{
	struct csi_result result = {.code = status->code, .outcome = CSI_OUTCOME_UNCERTAIN};
	if (status->from_peer)
		result.outcome = csi_code_outcome(status->code);
	else if (!status->sent)
		result.outcome = CSI_OUTCOME_NOT_SENT;

	enum error_kind kind = ERROR_FAILED;
	if (status->from_peer && rpc_code_is_refusal(status->code))
		kind = ERROR_REFUSED;
	else if (status->code == RPC_DEADLINE_EXCEEDED)
		kind = ERROR_TIMEOUT;
	else if (status->code == RPC_UNAVAILABLE || status->code == RPC_CANCELLED)
		kind = ERROR_UNAVAILABLE;
	call_fail(call, result, kind, rpc_code_name(status->code), status->message);
}

static void clean_condition(const struct csi_call *call, struct csi_condition *condition)
{
	g_autofree char *raw = condition->message;
	if (raw)
		condition->message = redactor_clean(call->client->redactor, call->sensitive, raw,
						    CSI_MAX_MESSAGE_BYTES);
}

static void report_reply(struct csi_call *call, const void *message)
{
	struct csi_result result = {.method = call->question.method};
	g_autoptr(GError) error = NULL;
	if (csi_reply_decode(&call->question, message, &result.reply, &error)) {
		clean_condition(call, &result.reply.volume.condition);
		clean_condition(call, &result.reply.stats.condition);
		ARRAY_FOR_EACH(struct csi_volume, volume, result.reply.volumes)
			clean_condition(call, &volume->condition);
		call_finish(call, &result);
	} else if (error_is(error, ERROR_REFUSED)) {
		call_fail(call,
			  (struct csi_result){.code = RPC_INVALID_ARGUMENT,
					      .outcome = CSI_OUTCOME_FINAL},
			  ERROR_REFUSED, NULL, error->message);
	} else {
		call_fail(
			call,
			(struct csi_result){.code = RPC_INTERNAL, .outcome = CSI_OUTCOME_UNCERTAIN},
			ERROR_FAILED, "unusable reply", error->message);
	}
	schema_clear(&csi_reply_schema, &result.reply);
}

static void on_rpc_done(const struct rpc_result *status, void *data)
{
	struct csi_call *call = data;
	call->rpc = NULL;
	if (status->code == RPC_OK)
		report_reply(call, status->reply);
	else
		report_status(call, status);
}

/* The values in a request that must not be shown. Never NULL; free with g_strfreev. */
static char **secrets_of(const struct csi_request *request)
{
	char **values = mount_options_credentials(request->access.mount_flags);
	HASH_FOR_EACH(const char, value, request->secrets)
		strv_append(&values, value);
	return values;
}

static void call_send(struct csi_call *call, const ProtobufCMessage *message)
{
	struct rpc_request rpc = {
		.path = csi_method_path(call->question.method),
		.message = message,
		.reply_type = csi_reply_type(call->question.method),
		.timeout_ms = MAX(call->deadline_ms - clock_now_ms(), 1),
	};
	call->rpc = rpc_call_start(call->client->channel, &rpc, on_rpc_done, call);
}

static void call_send_kept(struct csi_call *call)
{
	if (call->client->channel) {
		call_send(call, call->message);
		return;
	}
	call->objection = error_new(ERROR_UNAVAILABLE, "the call was cancelled");
	loop_post(call->client->loop, report_objection, call);
}

static ProtobufCMessage *message_copy(const ProtobufCMessage *message)
{
	g_autofree uint8_t *bytes = g_malloc(protobuf_c_message_get_packed_size(message));
	size_t size_bytes = protobuf_c_message_pack(message, bytes);
	return protobuf_c_message_unpack(message->descriptor, NULL, size_bytes, bytes);
}

static bool takes_turns(const struct csi_request *request, const struct csi_info *info)
{
	switch (request->method) {
	case CSI_CONTROLLER_PUBLISH_VOLUME:
	case CSI_CONTROLLER_UNPUBLISH_VOLUME:
		return text_equal(request->node_id, info->node_id);
	case CSI_NODE_STAGE_VOLUME:
	case CSI_NODE_UNSTAGE_VOLUME:
	case CSI_NODE_PUBLISH_VOLUME:
	case CSI_NODE_UNPUBLISH_VOLUME:
	case CSI_NODE_EXPAND_VOLUME:
		return true;
	default:
		return false;
	}
}

static void call_begin(struct csi_call *call, const struct csi_request *request)
{
	struct csi_client *client = call->client;
	g_auto(GStrv) secrets = secrets_of(request);
	if (secrets[0] && client->secrets_hook)
		client->secrets_hook(secrets, client->secrets_data);

	struct csi_call *earlier = NULL;
	if (takes_turns(request, &client->info)) {
		call->turn = g_strdup(request->volume_id);
		earlier = g_hash_table_lookup(client->last_in_turn, call->turn);
		g_hash_table_replace(client->last_in_turn, call->turn, call);
	}
	call->repeat = repeat_new(request);

	g_autoptr(wire_t) wire = wire_new();
	const ProtobufCMessage *message = csi_request_encode(request, &client->info, wire);
	if (earlier || call->repeat)
		call->message = message_copy(message);
	if (earlier)
		earlier->next_in_turn = call;
	else
		call_send(call, message);
}

static bool sets_up(enum csi_method method)
{
	switch (method) {
	case CSI_CREATE_VOLUME:
	case CSI_VALIDATE_VOLUME_CAPABILITIES:
	case CSI_CONTROLLER_PUBLISH_VOLUME:
	case CSI_CONTROLLER_EXPAND_VOLUME:
	case CSI_CONTROLLER_MODIFY_VOLUME:
	case CSI_CREATE_SNAPSHOT:
	case CSI_CREATE_GROUP_SNAPSHOT:
	case CSI_NODE_STAGE_VOLUME:
	case CSI_NODE_PUBLISH_VOLUME:
	case CSI_NODE_EXPAND_VOLUME:
		return true;
	default:
		return false;
	}
}

void csi_call_start(struct csi_client *client, const struct csi_request *request, csi_done_fn *done,
		    void *data)
{
	g_auto(GStrv) secrets = secrets_of(request);
	struct csi_call *call = g_new(struct csi_call, 1);
	*call = (struct csi_call){
		.link.data = call,
		.client = client,
		.question = {request->method, csi_request_mode(request, &client->info),
			     request->access.block},
		.sensitive = redactor_learn(client->redactor, secrets),
		.done = done,
		.data = data,
		.deadline_ms = clock_now_ms() + (request->timeout_ms ?: client->timeout_ms),
	};
	g_queue_push_tail_link(&client->calls, &call->link);

	/* The next step of a description can follow csi_client_free. */
	if (!client->channel)
		call->objection = error_new(ERROR_UNAVAILABLE, "the call was cancelled");
	else if (client->only_undo_reason && sets_up(request->method))
		call->objection = error_new(ERROR_UNAVAILABLE, "the plugin is not healthy: %s",
					    client->only_undo_reason);
	else if (csi_request_check(request, &client->info, &call->objection))
		call_begin(call, request);
	if (call->objection)
		loop_post(client->loop, report_objection, call);
}
