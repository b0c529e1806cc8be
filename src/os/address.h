#pragma once

/* The IPv4 address of the interface with the default route, or else of the first that is up, or
 * else of loopback. The caller frees it. */
char *host_address(void);
