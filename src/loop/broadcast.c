#include "loop/broadcast.h"

#include <stdbool.h>

/* A GHookList, because it allows changes while it is being walked. */
struct broadcast {
	GHookList hooks;
};

struct subscription {
	struct broadcast *broadcast; /* NULL once that is gone */
	GHook *hook;
	broadcast_fn *fn;
	void *data;
};

struct message {
	const char *key;
	const void *detail;
};

struct broadcast *broadcast_new(void)
{
	struct broadcast *broadcast = g_new0(struct broadcast, 1);
	g_hook_list_init(&broadcast->hooks, sizeof(GHook));
	return broadcast;
}

void broadcast_free(struct broadcast *broadcast)
{
	if (broadcast)
		g_hook_list_clear(&broadcast->hooks);
	g_free(broadcast);
}

static void deliver(GHook *hook, void *data)
{
	const struct subscription *subscription = hook->data;
	const struct message *message = data;
	subscription->fn(message->key, message->detail, subscription->data);
}

void broadcast_send(struct broadcast *broadcast, const char *key, const void *detail)
{
	g_hook_list_marshal(&broadcast->hooks, true, deliver, &(struct message){key, detail});
}

static void orphan(void *data)
{
	struct subscription *subscription = data;
	subscription->broadcast = NULL;
}

struct subscription *broadcast_subscribe(struct broadcast *broadcast, broadcast_fn *fn, void *data)
{
	struct subscription *subscription = g_new(struct subscription, 1);
	*subscription = (struct subscription){broadcast, g_hook_alloc(&broadcast->hooks), fn, data};
	subscription->hook->data = subscription;
	subscription->hook->destroy = orphan;
	g_hook_append(&broadcast->hooks, subscription->hook);
	return subscription;
}

void subscription_free(struct subscription *subscription)
{
	if (subscription && subscription->broadcast) {
		subscription->hook->destroy = NULL;
		g_hook_destroy_link(&subscription->broadcast->hooks, subscription->hook);
	}
	g_free(subscription);
}

GPtrArray *subscriptions_new(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)subscription_free);
}
