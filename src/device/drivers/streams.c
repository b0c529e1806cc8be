#include "device/drivers/streams.h"

#include "base/each.h"
#include "base/json.h"
#include "device/drivers/dra.h"
#include "object/write.h"
#include "os/clock.h"
#include "os/log.h"

/* The name under which the inventory has a device plugin's one slice. */
#define PLUGIN_SLICE "list"

struct driver_streams {
	struct daemon_context *context;
	struct registry *registry;
	struct collection *slices;
	struct inventory *inventory;
	GHashTable *by_driver;
	struct subscription *subscriptions[3];
};

/* The stream from one serving instance. One that is dropped while it has a call lives on,
 * without `driver_streams`, until that has ended. */
struct driver_stream {
	struct driver_streams *driver_streams;
	char *driver;
	struct rpc_call *call;
	struct timer *timer;
	struct timer *expiry; /* of the next report of an unhealthy device */
	struct device_plugin_options options;
	int64_t reopen_ms; /* the last wait before reopening; 0 if there has been none */
	int64_t opened_ms;
};

static void driver_stream_drop(void *data)
{
	struct driver_stream *driver_stream = data;
	g_clear_pointer(&driver_stream->timer, timer_free);
	g_clear_pointer(&driver_stream->expiry, timer_free);
	driver_stream->driver_streams = NULL;
	if (driver_stream->call) {
		rpc_call_cancel(driver_stream->call);
		return;
	}
	g_free(driver_stream->driver);
	g_free(driver_stream);
}

/* False if the stream has been dropped, and is now gone. */
static bool call_ended(struct driver_stream *driver_stream)
{
	driver_stream->call = NULL;
	if (driver_stream->driver_streams)
		return true;
	driver_stream_drop(driver_stream);
	return false;
}

static void set_up(struct driver_stream *driver_stream, bool up)
{
	if (inventory_driver_is_up(driver_stream->driver_streams->inventory,
				   driver_stream->driver) != up)
		inventory_set_driver_up(driver_stream->driver_streams->inventory,
					driver_stream->driver, up);
}

static void reopen_later(struct driver_stream *driver_stream, const struct rpc_result *result)
{
	if (clock_now_ms() - driver_stream->opened_ms > DRIVER_STREAM_LONGEST_REOPEN_MS)
		driver_stream->reopen_ms = 0;
	if (driver_stream->reopen_ms == 0 && result->from_peer)
		log_warning("a driver ended its stream of devices", "plugin", driver_stream->driver,
			    "code", rpc_code_name(result->code), "error", result->message);
	driver_stream->reopen_ms =
		CLAMP(2 * driver_stream->reopen_ms, DRIVER_STREAM_FIRST_REOPEN_MS,
		      DRIVER_STREAM_LONGEST_REOPEN_MS);
	timer_start(driver_stream->timer, driver_stream->reopen_ms);
}

/*
 * DRA drivers
 */

/* Reports outlast their stream, so that reopening it is no chance to get an unhealthy device. */
static void expire_health(void *data)
{
	struct driver_stream *driver_stream = data;
	int64_t now_ms = clock_now_ms();
	int64_t next_ms = inventory_expire_health(driver_stream->driver_streams->inventory,
						  driver_stream->driver, now_ms);
	if (next_ms != INT64_MAX)
		timer_start(driver_stream->expiry, next_ms - now_ms);
}

static void on_health(const void *message, void *data)
{
	struct driver_stream *driver_stream = data;
	inventory_set_health(driver_stream->driver_streams->inventory, driver_stream->driver,
			     dra_read_health(message, clock_now_ms()));
	expire_health(driver_stream);
	set_up(driver_stream, true);
}

static void on_health_ended(const struct rpc_result *result, void *data)
{
	struct driver_stream *driver_stream = data;
	if (!call_ended(driver_stream))
		return;
	timer_stop(driver_stream->timer);
	/* Health is optional. But a first loss may be the whole driver going, which we hear next.
	 */
	if (result->from_peer || driver_stream->reopen_ms > 0)
		set_up(driver_stream, true);
	if (result->code == RPC_UNIMPLEMENTED)
		inventory_set_health(driver_stream->driver_streams->inventory,
				     driver_stream->driver, NULL);
	else
		reopen_later(driver_stream, result);
}

static void tend_dra_driver(void *data)
{
	struct driver_stream *driver_stream = data;
	struct driver_streams *driver_streams = driver_stream->driver_streams;
	if (!driver_stream->call) {
		driver_stream->opened_ms = clock_now_ms();
		driver_stream->call =
			dra_watch_health(driver_streams->registry, driver_stream->driver, on_health,
					 on_health_ended, driver_stream);
		if (driver_stream->call) {
			timer_start(driver_stream->timer, DRIVER_STREAM_GRACE_MS);
			return;
		}
		inventory_set_health(driver_streams->inventory, driver_stream->driver, NULL);
	}
	set_up(driver_stream, true);
}

/*
 * Device plugins
 */

static void on_list(const void *message, void *data)
{
	struct driver_stream *driver_stream = data;
	struct driver_streams *driver_streams = driver_stream->driver_streams;
	GHashTable *health;
	json_auto_t *slice = device_plugin_read_list(message, driver_stream->driver,
						     driver_streams->context->node, &health);
	inventory_put_slice(driver_streams->inventory, PLUGIN_SLICE, slice);
	inventory_set_health(driver_streams->inventory, driver_stream->driver, health);
	set_up(driver_stream, true);
}

static void on_list_ended(const struct rpc_result *result, void *data)
{
	struct driver_stream *driver_stream = data;
	if (!call_ended(driver_stream))
		return;
	set_up(driver_stream, false);
	reopen_later(driver_stream, result);
}

static struct rpc_channel *plugin_channel(const struct driver_stream *driver_stream)
{
	return registry_channel(driver_stream->driver_streams->registry, PLUGIN_DEVICE,
				driver_stream->driver, NULL);
}

static void on_options(const struct rpc_result *result, void *data)
{
	struct driver_stream *driver_stream = data;
	if (!call_ended(driver_stream))
		return;
	struct rpc_channel *channel = plugin_channel(driver_stream);
	if (!channel || (!result->reply && result->code != RPC_UNIMPLEMENTED)) {
		reopen_later(driver_stream, result);
		return;
	}
	if (result->reply)
		driver_stream->options = device_plugin_read_options(result->reply);
	driver_stream->call = device_plugin_watch(channel, on_list, on_list_ended, driver_stream);
}

static void tend_device_plugin(void *data)
{
	struct driver_stream *driver_stream = data;
	struct rpc_channel *channel = plugin_channel(driver_stream);
	driver_stream->opened_ms = clock_now_ms();
	if (channel)
		driver_stream->call = device_plugin_get_options(channel, on_options, driver_stream);
}

/*
 * What they hear
 */

static void follow(struct driver_streams *driver_streams, enum plugin_type type, const char *driver)
{
	g_hash_table_remove(driver_streams->by_driver, driver);
	inventory_set_driver_up(driver_streams->inventory, driver, false);
	if (!registry_serving(driver_streams->registry, type, driver, NULL))
		return;

	struct driver_stream *driver_stream = g_new0(struct driver_stream, 1);
	driver_stream->driver_streams = driver_streams;
	driver_stream->driver = g_strdup(driver);
	driver_stream->timer =
		timer_new(driver_streams->context->loop,
			  type == PLUGIN_DRA ? tend_dra_driver : tend_device_plugin, driver_stream);
	driver_stream->expiry =
		timer_new(driver_streams->context->loop, expire_health, driver_stream);
	timer_start(driver_stream->timer, 0);
	timer_start(driver_stream->expiry, 0);
	g_hash_table_insert(driver_streams->by_driver, driver_stream->driver, driver_stream);
}

static void on_slice_deleted(const struct object_result *result, void *data)
{
	if (result->error)
		log_warning("cannot delete a slice of a removed plugin", "error",
			    result->error->message);
}

static void forget_devices(struct driver_streams *driver_streams, const char *driver)
{
	json_auto_t *list = json_pack("{s{sss{ss}}}", "spec", "driver", driver, "pool", "name",
				      driver_streams->context->node);
	inventory_remove_slice(driver_streams->inventory, PLUGIN_SLICE, list);

	json_auto_t *slices = collection_list(driver_streams->slices, NULL);
	size_t i;
	json_t *slice;
	json_array_foreach(slices, i, slice) {
		const char *name = json_get_string(json_object_get(slice, "metadata"), "name");
		if (g_str_equal(slice_driver(slice), driver))
			collection_write(driver_streams->slices,
					 &(struct object_write){OBJECT_DELETE, .name = name},
					 on_slice_deleted, NULL);
	}
}

static void on_plugin(const char *driver, const void *detail, void *data)
{
	struct driver_streams *driver_streams = data;
	const struct plugin_event *event = detail;
	if ((event->type == PLUGIN_DEVICE) != driver_is_device_plugin(driver))
		return;
	if (event->change == PLUGIN_HEALTHY || event->change == PLUGIN_UNHEALTHY)
		follow(driver_streams, event->type, driver);
	else if (event->change == PLUGIN_RECONFIGURED &&
		 inventory_has_driver(driver_streams->inventory, driver) &&
		 !registry_knows(driver_streams->registry, driver, NULL))
		forget_devices(driver_streams, driver);
}

static void on_slice(const char *name, const void *detail, void *data)
{
	struct driver_streams *driver_streams = data;
	const struct object_event *event = detail;
	if (event->deleted)
		inventory_remove_slice(driver_streams->inventory, name, event->object);
	else
		inventory_put_slice(driver_streams->inventory, name, event->object);
}

struct driver_streams *driver_streams_new(struct daemon_context *context, struct registry *registry,
					  struct collection *slices, struct inventory *inventory)
{
	struct driver_streams *driver_streams = g_new(struct driver_streams, 1);
	*driver_streams = (struct driver_streams){
		context,
		registry,
		slices,
		inventory,
		g_hash_table_new_full(g_str_hash, g_str_equal, NULL, driver_stream_drop),
		{registry_subscribe(registry, PLUGIN_DRA, on_plugin, driver_streams),
		 registry_subscribe(registry, PLUGIN_DEVICE, on_plugin, driver_streams),
		 collection_subscribe(slices, on_slice, driver_streams)},
	};
	json_auto_t *stored = collection_list(slices, NULL);
	size_t i;
	json_t *slice;
	json_array_foreach(stored, i, slice)
		inventory_put_slice(inventory,
				    json_get_string(json_object_get(slice, "metadata"), "name"),
				    slice);
	return driver_streams;
}

void driver_streams_stop(struct driver_streams *driver_streams)
{
	for (size_t i = 0; i < G_N_ELEMENTS(driver_streams->subscriptions); i++)
		g_clear_pointer(&driver_streams->subscriptions[i], subscription_free);
	g_hash_table_remove_all(driver_streams->by_driver);
}

void driver_streams_free(struct driver_streams *driver_streams)
{
	if (!driver_streams)
		return;
	driver_streams_stop(driver_streams);
	g_hash_table_unref(driver_streams->by_driver);
	g_free(driver_streams);
}

struct device_plugin_options driver_streams_options(const struct driver_streams *driver_streams,
						    const char *driver)
{
	const struct driver_stream *driver_stream =
		g_hash_table_lookup(driver_streams->by_driver, driver);
	return driver_stream ? driver_stream->options : (struct device_plugin_options){0};
}
