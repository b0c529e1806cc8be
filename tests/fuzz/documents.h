/* The property that the readers of all three formats are held to. */
#pragma once

#include "base/each.h"
#include "base/json.h"
#include "document/document.h"
#include "fuzz.h"

static inline void check_survives_json(const struct value *root)
{
	json_auto_t *json = value_to_json(root);
	g_autofree char *text = json_print(json);
	g_autoptr(GError) error = NULL;
	g_autoptr(GPtrArray) again = document_parse("f", text, strlen(text), DOCUMENT_JSON, &error);
	if (error_is(error, ERROR_TOO_LARGE))
		return;
	g_assert_no_error(error);
	json_auto_t *json_again = value_to_json(again->pdata[0]);
	g_assert_true(json_equal(json, json_again));
}

/* Either an error that says where, or trees that can be written as JSON and read back. */
static inline int check_documents(const uint8_t *data, size_t size_bytes,
				  enum document_format format)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(GPtrArray) documents =
		document_parse("f", (const char *)data, size_bytes, format, &error);
	g_assert_true(!documents != !error);
	if (error)
		g_assert_true(g_str_has_prefix(error->message, "f:") &&
			      g_ascii_isdigit(error->message[2]));
	ARRAY_FOR_EACH(struct value, root, documents)
		check_survives_json(root);
	return 0;
}
