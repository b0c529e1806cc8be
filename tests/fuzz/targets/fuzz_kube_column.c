/* The input as the path of a printer column. */
#include "fuzz.h"
#include "kube/shape.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	g_autofree char *path = fuzz_text(data, size_bytes);
	json_auto_t *object = json_pack("{s{s[{ssss}]}}", "status", "conditions", "type", "Ready",
					"status", "True");
	shape_follow_path(object, path);
	return 0;
}
