#include "base/error.h"

#include <errno.h>

static const char *const kind_names[] = {
	[ERROR_FAILED] = "failed",
	[ERROR_INVALID] = "invalid",
	[ERROR_NOT_FOUND] = "not-found",
	[ERROR_CONFLICT] = "conflict",
	[ERROR_BUSY] = "busy",
	[ERROR_DENIED] = "denied",
	[ERROR_UNSUPPORTED] = "unsupported",
	[ERROR_UNAVAILABLE] = "unavailable",
	[ERROR_TIMEOUT] = "timeout",
	[ERROR_TOO_LARGE] = "too-large",
	[ERROR_REFUSED] = "refused",
	[ERROR_CORRUPT] = "corrupt",
};

GQuark error_domain(void)
{
	return g_quark_from_static_string("berth");
}

GError *error_new(enum error_kind kind, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	GError *error = g_error_new_valist(BERTH_ERROR, kind, format, args);
	va_end(args);
	return error;
}

void error_store(GError **error, enum error_kind kind, const char *format, ...)
{
	if (!error)
		return;
	va_list args;
	va_start(args, format);
	g_propagate_error(error, g_error_new_valist(BERTH_ERROR, kind, format, args));
	va_end(args);
}

static enum error_kind kind_of_errno(int number)
{
	switch (number) {
	case ENOENT:
	case ESRCH:
		return ERROR_NOT_FOUND;
	case EEXIST:
		return ERROR_CONFLICT;
	case EBUSY:
		return ERROR_BUSY;
	case EACCES:
	case EPERM:
		return ERROR_DENIED;
	case ETIMEDOUT:
		return ERROR_TIMEOUT;
	case ECONNREFUSED:
		return ERROR_UNAVAILABLE;
	default:
		return ERROR_FAILED;
	}
}

void error_store_errno(GError **error, const char *format, ...)
{
	if (!error)
		return;
	int number = errno;
	va_list args;
	va_start(args, format);
	char *what = g_strdup_vprintf(format, args);
	va_end(args);
	g_set_error(error, BERTH_ERROR, kind_of_errno(number), "%s: %s", what, g_strerror(number));
	g_free(what);
	errno = number;
}

bool error_is(const GError *error, enum error_kind kind)
{
	return g_error_matches(error, BERTH_ERROR, kind);
}

const char *error_kind_name(const GError *error)
{
	return kind_names[error->domain == BERTH_ERROR ? error->code : ERROR_FAILED];
}

enum error_kind error_kind_parse(const char *name)
{
	for (size_t kind = 0; kind < G_N_ELEMENTS(kind_names); kind++)
		if (g_strcmp0(name, kind_names[kind]) == 0)
			return kind;
	return ERROR_FAILED;
}
