/* Asks a plugin what it is, one call after another. */
#include "csi/describe.h"

#include "base/error.h"
#include "base/strmap.h"

struct description {
	struct csi_client *client;
	enum csi_halves halves;
	int64_t timeout_ms;
	struct csi_info info;
	char *not_ready;
	csi_described_fn *done;
	void *data;
};

#define NOTHING_MORE CSI_METHOD_COUNT

static enum csi_method next_question(const struct description *d, enum csi_method last)
{
	/* A call that is not advertised may fail in any way, so it is not tried. */
	bool controller = (d->halves & CSI_HALF_CONTROLLER) &&
			  csi_plugin_has(&d->info, CSI_PLUGIN_CONTROLLER_SERVICE);
	enum csi_method node = d->halves & CSI_HALF_NODE ? CSI_NODE_GET_CAPABILITIES : NOTHING_MORE;
	switch (last) {
	case CSI_GET_PLUGIN_INFO:
		return CSI_PROBE;
	case CSI_PROBE:
		return CSI_GET_PLUGIN_CAPABILITIES;
	case CSI_GET_PLUGIN_CAPABILITIES:
		return controller ? CSI_CONTROLLER_GET_CAPABILITIES : node;
	case CSI_CONTROLLER_GET_CAPABILITIES:
		return d->info.serves_controller &&
				       csi_plugin_has(&d->info, CSI_PLUGIN_GROUP_CONTROLLER_SERVICE)
			       ? CSI_GROUP_GET_CAPABILITIES
			       : node;
	case CSI_GROUP_GET_CAPABILITIES:
		return node;
	case CSI_NODE_GET_CAPABILITIES:
		return d->info.serves_node ? CSI_NODE_GET_INFO : NOTHING_MORE;
	default:
		return NOTHING_MORE;
	}
}

static void record_answer(struct csi_info *info, enum csi_method method,
			  const struct csi_info *part)
{
	switch (method) {
	case CSI_GET_PLUGIN_INFO:
		info->name = g_strdup(part->name);
		info->version = g_strdup(part->version);
		break;
	case CSI_GET_PLUGIN_CAPABILITIES:
		info->plugin_capabilities = part->plugin_capabilities;
		info->expansion = part->expansion;
		break;
	case CSI_CONTROLLER_GET_CAPABILITIES:
		info->serves_controller = true;
		info->controller_capabilities = part->controller_capabilities;
		break;
	case CSI_GROUP_GET_CAPABILITIES:
		info->group_capabilities = part->group_capabilities;
		break;
	case CSI_NODE_GET_CAPABILITIES:
		info->serves_node = true;
		info->node_capabilities = part->node_capabilities;
		break;
	case CSI_NODE_GET_INFO:
		info->node_id = g_strdup(part->node_id);
		info->max_volumes = part->max_volumes;
		info->topology = strmap_copy(part->topology);
		break;
	default:
		break;
	}
}

/* The plugin's capabilities are those of the whole product, of which this process may be a half. */
static bool is_absent_half(const struct csi_result *result)
{
	/* A driver that has this service switched off still serves its volumes. */
	if (result->method == CSI_GROUP_GET_CAPABILITIES)
		return result->outcome == CSI_OUTCOME_FINAL;
	return result->code == RPC_UNIMPLEMENTED &&
	       (result->method == CSI_CONTROLLER_GET_CAPABILITIES ||
		result->method == CSI_NODE_GET_CAPABILITIES || result->method == CSI_NODE_GET_INFO);
}

static void finish(struct description *d, const GError *error)
{
	if (!error)
		csi_client_set_info(d->client, &d->info);
	d->done(error, d->not_ready, d->data);
	g_free(d->not_ready);
	schema_clear(&csi_info_schema, &d->info);
	g_free(d);
}

static GError *check_halves(const struct description *d)
{
	static const char *const names[] = {
		[CSI_HALF_CONTROLLER] = "controller",
		[CSI_HALF_NODE] = "node",
		[CSI_HALF_BOTH] = "controller or node",
	};
	if (d->info.serves_controller || d->info.serves_node)
		return NULL;
	return error_new(ERROR_UNSUPPORTED, "the plugin serves no CSI %s service",
			 names[d->halves]);
}

const char *csi_probe_failure(const struct csi_result *result)
{
	if (result->error)
		return result->code == RPC_UNIMPLEMENTED ? NULL : result->error->message;
	return result->reply.starting ? "Probe says that it is not ready" : NULL;
}

static void ask(struct description *d, enum csi_method method);

static void on_answer(const struct csi_result *result, void *data)
{
	struct description *d = data;
	if (result->method == CSI_PROBE) {
		d->not_ready = g_strdup(csi_probe_failure(result));
	} else if (!result->error) {
		record_answer(&d->info, result->method, &result->reply.info);
	} else if (!is_absent_half(result)) {
		finish(d, result->error);
		return;
	}

	enum csi_method next = next_question(d, result->method);
	if (next != NOTHING_MORE) {
		ask(d, next);
		return;
	}
	g_autoptr(GError) error = check_halves(d);
	finish(d, error);
}

static void ask(struct description *d, enum csi_method method)
{
	int64_t timeout_ms = method == CSI_NODE_GET_INFO ? 0 : d->timeout_ms;
	csi_call_start(d->client, &(struct csi_request){.method = method, .timeout_ms = timeout_ms},
		       on_answer, d);
}

void csi_client_describe(struct csi_client *client, enum csi_halves halves, int64_t timeout_ms,
			 csi_described_fn *done, void *data)
{
	struct description *d = g_new(struct description, 1);
	*d = (struct description){.client = client,
				  .halves = halves,
				  .timeout_ms = timeout_ms,
				  .done = done,
				  .data = data};
	ask(d, CSI_GET_PLUGIN_INFO);
}
