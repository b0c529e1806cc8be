/* Tells subscribers, at once and in the order in which they subscribed, that something changed.
 * A subscriber only records that and queues a key. It may subscribe or unsubscribe anyone. */
#pragma once

#include <glib.h>

struct broadcast;
struct subscription;

/* What `detail` points to is up to the sender; it is borrowed, as is the key. */
typedef void broadcast_fn(const char *key, const void *detail, void *data);

struct broadcast *broadcast_new(void);
/* Subscriptions that remain hear nothing more; their owners still free them. */
void broadcast_free(struct broadcast *broadcast);
void broadcast_send(struct broadcast *broadcast, const char *key, const void *detail);

struct subscription *broadcast_subscribe(struct broadcast *broadcast, broadcast_fn *fn, void *data);
void subscription_free(struct subscription *subscription);
/* An array that frees the subscriptions put into it. */
GPtrArray *subscriptions_new(void);
