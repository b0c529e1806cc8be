/* Kubernetes' protobuf encoding, turned into the JSON that says the same. Go drivers send every
 * request body in it, whatever the server answers in. No I/O. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#define KUBE_PROTOBUF_TYPE "application/vnd.kubernetes.protobuf"
#define KUBE_MAX_DECODED_BYTES (8 << 20)

/* Any message, with fields of any type. Bytes become base64, as in Kubernetes' JSON. */
json_t *kube_message_to_json(const ProtobufCMessage *message, GError **error);

/* An object or DeleteOptions, with its apiVersion and kind. Fields that proto/kubernetes*.proto
 * lack are dropped, as a Kubernetes server drops those newer than itself. Fails with ERROR_INVALID,
 * ERROR_TOO_LARGE, or for a kind that is not known ERROR_UNSUPPORTED. */
json_t *kube_protobuf_decode(const void *body, size_t size_bytes, GError **error);
/* Whether such an object's spec was not read. */
bool kube_protobuf_is_partial(const json_t *object);
