/* What the parts of the device manager share. An acquire goes through them in this order:
 *
 *	consumers.c		The workload is wanted, and takes a ticket in the queue.
 *	allocate/queue.c	The queue is served. The ticket is granted devices, in memory only.
 *	consumers.c		The grant is stored: each resource claim gets an allocation and a
 *				reservation for the workload, all in one commit.
 *	resource_claims.c	Once the workload's own record is stored too, each driver prepares.
 *				Its CDI names are resolved, and its answer is stored.
 *	consumers.c		Every resource claim is ready: the workload's CDI alias is written.
 *
 * A release goes backwards. The alias is removed; the last workload to leave a resource claim has
 * it unprepared and deallocated; and that serves the queue again.
 *
 * If there are not enough devices, the ticket stays in the queue with the reason. If a commit loses
 * to another writer, the grant goes back and the ticket keeps its place. A driver that fails or is
 * away is asked again, unless the release is forced: debts.c then keeps the unprepare for later.
 * The table of resource claims is the truth about who has what, and the rest is rebuilt from it at
 * a start.
 *
 * Each of those files keeps its structs to itself. The others get const pointers, and may say that
 * something has changed; the owner then looks for itself. */
#pragma once

#include "device/manager.h"

/* Only manager.c writes it, and only while it makes or stops the parts. */
struct device_manager {
	struct daemon_context *context;
	struct tables *tables;
	struct registry *registry;
	char *boot_id;

	struct collection *collections[DEVICE_KINDS];
	struct table *resource_claim_table;
	struct inventory *inventory;
	struct specs *specs;
	struct driver_streams *driver_streams;
	struct kubelet_socket *kubelet_socket;
	struct subscription *health_subscription;

	struct device_queue *queue;
	struct consumers *consumers;
	struct resource_claims *resource_claims;
	struct debts *debts;
	struct taint_rules *taint_rules;
};
