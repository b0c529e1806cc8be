#include "support/testing.h"

#include "base/each.h"
#include "base/labels.h"
#include "base/strmap.h"

static bool selects(const char *text)
{
	g_autoptr(GHashTable) labels = NULL;
	strmap_set(&labels, "app", "shop");
	strmap_set(&labels, "example.com/tier", "db (main)");
	strmap_set(&labels, "empty", "");
	g_autoptr(LabelSelector) selector = label_selector_parse(text, NULL);
	if (!selector)
		fail_msg("\"%s\" is refused", text);
	return label_selector_matches(selector, labels);
}

static void every_term_must_hold(void **state)
{
	const char *const yes[] = {"app=shop",
				   " app == shop ",
				   "app!=blog",
				   "other!=x",
				   "app",
				   "!other",
				   "empty=",
				   "app in (blog, shop),empty",
				   "app notin(blog)",
				   "other notin (x)",
				   "example.com/tier=db (main),app",
				   NULL};
	const char *const no[] = {"app=sho",
				  "app=",
				  "other=",
				  "app!=shop",
				  "other",
				  "!empty",
				  "app=shop,other",
				  "app in (blog)",
				  "other in (x)",
				  "app notin (blog,shop)",
				  NULL};
	STRV_FOR_EACH(text, yes)
		if (!selects(text))
			fail_msg("\"%s\" does not match", text);
	STRV_FOR_EACH(text, no)
		if (selects(text))
			fail_msg("\"%s\" matches", text);
}

static void a_mistyped_selector_is_an_error_and_never_chooses_all(void **state)
{
	const char *const wrong[] = {"",        " ",          ",",          "a,",   "=b",
				     "!a=b",    "a b",        "a>1",        "a in", "a in ()",
				     "a in (b", "a in (b) c", "a into (b)", "a:b",  NULL};
	STRV_FOR_EACH(text, wrong) {
		g_autoptr(GError) error = NULL;
		if (label_selector_parse(text, &error))
			fail_msg("\"%s\" is accepted", text);
		assert_non_null(strstr(error->message, "KEY=VALUE"));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_term_must_hold),
		cmocka_unit_test(a_mistyped_selector_is_an_error_and_never_chooses_all),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
