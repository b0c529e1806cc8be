/* What berthd and berth-pod agree on. */
#pragma once

/* An argument that is the name of such a variable stands for its value. */
#define HIDDEN_ARGUMENT_PREFIX "BERTH_HIDDEN_ARGUMENT_"
/* The path of a socket of berthd, to which berth-pod forwards a port of the pod's loopback. */
#define FORWARD_SOCKET_VARIABLE "BERTH_FORWARD_SOCKET"
/* berth-pod sets this to that port. */
#define FORWARD_PORT_VARIABLE "KUBERNETES_SERVICE_PORT"
