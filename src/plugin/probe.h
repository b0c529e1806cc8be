/* Asks a socket that is not registered yet whether a CSI driver is behind it, and which halves. */
#pragma once

#include "loop/loop.h"

struct probe;

struct probe_result {
	unsigned int types;    /* those asked about that it serves; never none */
	const char *driver;    /* what it calls itself */
	const char *not_ready; /* why its Probe does not pass, or NULL */
};

/* One of the result and the error is NULL; both are borrowed. ERROR_BUSY is from a driver that is
 * there but cannot say yet, and ERROR_UNAVAILABLE from a socket where none is. */
typedef void probe_done_fn(const struct probe_result *probe_result, const GError *error,
			   void *data);

/* done runs exactly once, from a later turn, even if cancelled. The probe is valid until
 * then. */
struct probe *probe_start(struct loop *loop, const char *socket, unsigned int types,
			  int64_t call_timeout_ms, probe_done_fn *done, void *data);
/* Takes NULL. */
void probe_cancel(struct probe *probe);
