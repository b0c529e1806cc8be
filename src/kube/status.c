#include "kube/status.h"

#include "base/error.h"
#include "object/served/patch.h"

static const char *usual_reason(int code)
{
	static const struct {
		int code;
		const char *reason;
	} reasons[] = {
		{400, "BadRequest"},
		{401, "Unauthorized"},
		{403, "Forbidden"},
		{404, "NotFound"},
		{405, "MethodNotAllowed"},
		{408, "Timeout"},
		{409, "Conflict"},
		{410, "Expired"},
		{413, "RequestEntityTooLarge"},
		{415, "UnsupportedMediaType"},
		{422, "Invalid"},
		{429, "TooManyRequests"},
		{501, "MethodNotAllowed"},
		{503, "ServiceUnavailable"},
	};
	for (size_t i = 0; i < G_N_ELEMENTS(reasons); i++)
		if (reasons[i].code == code)
			return reasons[i].reason;
	return "InternalError";
}

json_t *kube_status(int code, const char *reason, const char *message)
{
	return json_pack("{s:s, s:s, s:{}, s:s, s:o, s:s, s:i}", "kind", "Status", "apiVersion",
			 "v1", "metadata", "status", "Failure", "message", json_text(message),
			 "reason", reason ?: usual_reason(code), "code", code);
}

int kube_status_code(const GError *error)
{
	if (error->domain == OBJECT_MALFORMED)
		return 400;
	switch (error->domain == BERTH_ERROR ? error->code : ERROR_FAILED) {
	case ERROR_NOT_FOUND:
		return 404;
	case ERROR_DENIED:
		return 403;
	case ERROR_UNSUPPORTED:
		return 405;
	case ERROR_BUSY:
	case ERROR_CONFLICT:
		return 409;
	case ERROR_TOO_LARGE:
		return 413;
	case ERROR_INVALID:
		return 422;
	case ERROR_UNAVAILABLE:
		return 503;
	default:
		return 500;
	}
}
