/* Any text is a selector or an error, and a legal label is found by its own key. */
#include "base/labels.h"
#include "base/strmap.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	g_autofree char *text = g_strndup((const char *)data, size_bytes);
	g_autoptr(GHashTable) labels = NULL;
	strmap_set(&labels, text, "value");

	g_autoptr(GError) error = NULL;
	g_autoptr(LabelSelector) selector = label_selector_parse(text, &error);
	g_autoptr(LabelSelector) term = label_selector_parse_term(text, NULL);
	g_assert_true(!selector != !error);
	bool matches = selector && label_selector_matches(selector, labels);
	if (labels_check(labels, NULL))
		g_assert_true(matches && label_selector_matches(term, labels));
	return 0;
}
