/* The input's first line is a secret, and the rest is what a driver prints around it. Neither a log
 * nor an error may show the secret, in any of its forms. */
#include <string.h>

#include "base/each.h"
#include "base/secrets/redact.h"
#include "base/secrets/secret_forms.h"
#include "fuzz.h"
#include "supervisor/log_redactor.h"

#define INPUT_MAX_BYTES 512
#define BEFORE "BEFORE "
#define AFTER " AFTER"

static void check_blanked(const char *cleaned, const char *form)
{
	g_autofree char *framed = g_strconcat(BEFORE, form, AFTER, NULL);
	g_assert_null(strstr(cleaned, framed));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	g_autofree char *text = fuzz_text(data, MIN(size_bytes, INPUT_MAX_BYTES));
	g_auto(GStrv) parts = g_strsplit(text, "\n", 2);
	if (!parts[0] || !parts[1] || !*g_strstrip(parts[0]) || strchr(text, '*'))
		return 0;

	char *const secrets[] = {parts[0], NULL};
	struct log_redactor *log = log_redactor_open("");
	struct redactor *errors = redactor_new();
	g_auto(GStrv) forms = redactor_learn(errors, secrets);
	STRV_FOR_EACH(form, forms) {
		g_autofree char *said = g_strconcat(parts[1], BEFORE, form, AFTER, parts[1], NULL);
		g_autofree char *logged = log_redactor_clean(log, secrets, said);
		g_autofree char *quoted = redactor_clean(errors, forms, said, 8 * strlen(said));
		check_blanked(logged, form);
		check_blanked(quoted, form);
	}
	redactor_free(errors);
	log_redactor_free(log);
	return 0;
}
