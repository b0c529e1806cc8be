/* The store that many hosts share: all the keys in etcd under one prefix. */
#pragma once

#include "store/etcd_client.h"
#include "store/store.h"

/* The client is borrowed, and is stopped with the store. */
struct store *etcd_store_new(struct etcd_client *client, const char *prefix);
