/* A request of the status page. Whatever reaches its search finds a row that has the same text. */
#include "base/json.h"
#include "exchange.h"
#include "web/rows.h"

static void answer(struct http_request *request, void *data)
{
	const char *search = http_query(request, "search") ?: "";
	g_assert_true(g_utf8_validate(search, -1, NULL));
	g_auto(GStrv) words = rows_words(search);
	json_t *section = rows_section(json_pack("[{s:s}]", "name", search), words, 1);
	g_assert_cmpint(json_integer_value(json_object_get(section, "matched")), ==, 1);
	http_reply_json(request, 200, section);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	return exchange(data, size_bytes, (const char *[]){"/data/overview?search&sort&page", NULL},
			answer);
}
