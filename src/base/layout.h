/* Names under the root that both berth and berthd must know. */
#pragma once

/* Where `berth run` mounts the tmpfs by which the daemon follows its namespace. */
#define RUN_MARKER_NAME "run-marker"
