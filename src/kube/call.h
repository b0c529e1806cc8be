/* One request to the stand-in, with what its path says. Each function here that takes a call and
 * returns nothing ends the request, at once or later, and frees the call. */
#pragma once

#include "http/request.h"
#include "kube/filter.h"
#include "kube/server.h"
#include "kube/shape.h"

#define NOT_SERVED "berth's stand-in for the Kubernetes API does not serve this"

struct kube_call {
	const struct kube_backend *backend;
	struct http_request *request;
	char *client; /* NULL for the identity's own token */

	/* Any may be NULL: a path can stop short, or be no resource's at all. */
	char *group;
	char *api_version;
	char *plural;
	char *namespace;
	char *name;
	char *subresource;
	const char *verb; /* as in struct kube_access */

	const struct endpoint *endpoint; /* once it is found; the call holds its resource */
	struct filter *filter;           /* for a request about a whole collection */
};

/* call.c. The client is copied. */
struct kube_call *kube_call_new(const struct kube_backend *backend, struct http_request *request,
				const char *client);
/* Only once the request has been ended or handed on. */
void kube_call_free(struct kube_call *call);
bool kube_call_has_flag(const struct kube_call *call, const char *name);
/* Whether the guard lets the client do this to what the path names. */
bool kube_call_is_allowed(const struct kube_call *call, const char *verb);
/* Takes it off the list of what was refused. */
void kube_call_note_served(const struct kube_call *call);

/* Takes the body. */
void kube_call_reply(struct kube_call *call, int code, json_t *body);
/* For a request that is wrong. It is logged. */
void kube_call_refuse(struct kube_call *call, int code, const char *message);
/* For one that a Kubernetes cluster might have served. It also shows in `berth status`. */
void kube_call_decline(struct kube_call *call, int code, const char *message);
void kube_call_forbid(struct kube_call *call, const char *verb);
void kube_call_fail(struct kube_call *call, const GError *error);

/* discovery.c. For a path that names no resource. */
void kube_call_discover(struct kube_call *call);
/* read.c */
enum shape kube_call_shape(const struct kube_call *call);
/* A new array of the objects that the filter matches, in the version of the endpoint. */
json_t *kube_call_select(const struct kube_call *call, GError **error);
void kube_call_get(struct kube_call *call);
void kube_call_list(struct kube_call *call);
/* write.c */
void kube_call_write(struct kube_call *call);
