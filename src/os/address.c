#include "os/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

#include "os/file.h"

#define MAX_ROUTES_BYTES (1 << 20)

char *host_address(void)
{
	g_autofree char *routes = file_read("/proc/net/route", MAX_ROUTES_BYTES, NULL, NULL);
	struct ifaddrs *all = NULL;
	char text[INET_ADDRSTRLEN] = "127.0.0.1";
	bool found = false;
	for (const struct ifaddrs *each = getifaddrs(&all) == 0 ? all : NULL; each;
	     each = each->ifa_next) {
		if (!each->ifa_addr || each->ifa_addr->sa_family != AF_INET ||
		    (each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP)
			continue;
		g_autofree char *route = g_strdup_printf("\n%s\t00000000\t", each->ifa_name);
		bool is_default = routes && strstr(routes, route);
		if (is_default || !found)
			found = inet_ntop(AF_INET,
					  &((struct sockaddr_in *)each->ifa_addr)->sin_addr, text,
					  sizeof(text));
		if (is_default)
			break;
	}
	if (all)
		freeifaddrs(all);
	return g_strdup(text);
}
