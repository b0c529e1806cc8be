/* The input as a message that may quote a driver. Advice is given only for one that does. */
#include "base/advice.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	g_autofree char *text = fuzz_text(data, size_bytes);
	enum failure_cause cause = failure_cause_of(text);
	g_assert_true(cause == CAUSE_UNKNOWN ||
		      (failure_quotes_driver(text) && failure_advice(cause)));
	return 0;
}
