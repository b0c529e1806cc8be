/* What describe.c needs of the client. Private to csi/. */
#pragma once

#include "csi/client.h"

/* Copies it. */
void csi_client_set_info(struct csi_client *client, const struct csi_info *info);
