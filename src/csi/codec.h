/* Between the structs of csi/call.h and protobuf. Private to csi/. */
#pragma once

#include "csi/call.h"
#include "csi/wire.h"

/* May this be sent to a plugin that describes itself so? ERROR_UNSUPPORTED or ERROR_INVALID. */
bool csi_request_check(const struct csi_request *request, const struct csi_info *info,
		       GError **error);

/* The access mode that goes on the wire. */
enum csi_access_mode csi_request_mode(const struct csi_request *request,
				      const struct csi_info *info);

/* Of a request that has passed the check. The message lives in `wire`. */
const ProtobufCMessage *csi_request_encode(const struct csi_request *request,
					   const struct csi_info *info, struct wire *wire);

const ProtobufCMessageDescriptor *csi_reply_type(enum csi_method method);

/* What must be remembered of a request to judge its reply. */
struct csi_question {
	enum csi_method method;
	enum csi_access_mode mode;
	bool block;
};

/* ERROR_REFUSED is the plugin's well-formed no; any other error is a reply that cannot be used.
 * The plugin's words, in the error and in conditions, are not yet blanked. The caller clears
 * *reply in every case. */
bool csi_reply_decode(const struct csi_question *question, const void *message,
		      struct csi_reply *reply, GError **error);
