/* Errors are GErrors of one domain. The code says what kind of failure it was, for callers that
 * must decide something; the message is for a person. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define BERTH_ERROR (error_domain())

enum error_kind {
	ERROR_FAILED,
	ERROR_INVALID,     /* the input is wrong */
	ERROR_NOT_FOUND,   /* no such object */
	ERROR_CONFLICT,    /* the object exists, or is in a state that forbids this */
	ERROR_BUSY,        /* in use by someone else; may work later */
	ERROR_DENIED,      /* the caller lacks the right */
	ERROR_UNSUPPORTED, /* berth, the plugin or the host cannot do this */
	ERROR_UNAVAILABLE, /* a plugin or the store is away; may work later */
	ERROR_TIMEOUT,
	ERROR_TOO_LARGE, /* past a stated limit */
	ERROR_REFUSED,   /* a plugin said no, and would again */
	ERROR_CORRUPT,   /* stored data is damaged, or from a newer release */
};

GQuark error_domain(void);

GError *error_new(enum error_kind kind, const char *format, ...) G_GNUC_PRINTF(2, 3);
void error_store(GError **error, enum error_kind kind, const char *format, ...) G_GNUC_PRINTF(3, 4);
void error_store_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* These set or extend *error, if error is not NULL, and are worth NULL, which is also false. So a
 * function that returns a pointer or a bool can end with `return error_set(...)`. They are macros
 * so that static analysis sees the value. */
#define error_set(error, kind, ...) (error_store(error, kind, __VA_ARGS__), error_nothing())
/* Appends ": " and the text of errno, takes the kind from errno, and leaves errno as it is. */
#define error_from_errno(error, ...) (error_store_errno(error, __VA_ARGS__), error_nothing())
/* Puts "context: " before the message. */
#define error_prefix(error, format, ...)                                                           \
	(g_prefix_error(error, format ": ", ##__VA_ARGS__), error_nothing())

static inline void *error_nothing(void)
{
	return NULL;
}

/* False for NULL. */
bool error_is(const GError *error, enum error_kind kind);

/* The kind as the API spells it, such as "not-found". Errors of other domains are "failed". */
const char *error_kind_name(const GError *error);
enum error_kind error_kind_parse(const char *name);
