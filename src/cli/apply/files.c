#include "cli/apply/files.h"

#include "base/each.h"
#include "cli/apply/attributes.h"
#include "cli/apply/folder.h"
#include "cli/apply/match.h"
#include "cli/framework/output.h"
#include "document/document.h"
#include "os/file.h"

#define ERRORS_MAX_SHOWN 20

static bool add_file(struct manifest *manifest, const char *path, GError **error)
{
	bool is_input = g_str_equal(path, "-");
	const char *name = is_input ? "(standard input)" : path;
	size_t size_bytes;
	g_autofree char *bytes =
		is_input ? fd_read_all(STDIN_FILENO, name, DOCUMENT_MAX_BYTES, &size_bytes, error)
			 : file_read(path, DOCUMENT_MAX_BYTES, &size_bytes, error);
	if (bytes)
		manifest_add(manifest, name, bytes, size_bytes);
	return bytes != NULL;
}

static bool add_directory(struct manifest *manifest, const char *directory, GError **error)
{
	g_auto(GStrv) paths = folder_manifests(directory, error);
	STRV_FOR_EACH(path, paths)
		if (!add_file(manifest, path, error))
			return false;
	if (!paths || *paths)
		return paths != NULL;

	g_autofree char *advice = folder_advise(directory);
	return error_set(error, ERROR_NOT_FOUND,
			 "%s has no .yaml, .yml, .json or .hcl file directly in it%s%s", directory,
			 advice ? ": " : "", advice ?: "");
}

bool apply_files_keep_mistake(struct manifest *manifest, GError *failure, GError **error)
{
	if (!error_is(failure, ERROR_INVALID)) {
		g_propagate_error(error, failure);
		return false;
	}
	g_ptr_array_add(manifest->errors, failure);
	return true;
}

bool apply_files_report(const struct manifest *manifest, GError **error)
{
	const GPtrArray *errors = manifest->errors;
	if (errors->len == 1)
		g_propagate_error(error, g_error_copy(errors->pdata[0]));
	if (errors->len <= 1)
		return errors->len == 0;

	ARRAY_FOR_EACH_AT(GError, mistake, mistake_index, errors)
		if (mistake_index < ERRORS_MAX_SHOWN)
			output_warning("%s", mistake->message);
	return error_set(error, ERROR_INVALID, "%u mistakes; nothing was changed", errors->len);
}

struct manifest *apply_files_read(struct cli *cli, char *const *paths, prepare_fn *prepare,
				  void *data, GError **error)
{
	g_autoptr(Manifest) manifest = manifest_new(cli->namespace, cli_has(cli, "namespace"));
	STRV_FOR_EACH(path, paths) {
		bool is_directory =
			!g_str_equal(path, "-") && g_file_test(path, G_FILE_TEST_IS_DIR);
		if (!(is_directory ? add_directory : add_file)(manifest, path, error))
			return NULL;
	}
	manifest_drop_repeats(manifest);
	if (manifest->errors->len == 0 && !prepare(cli, manifest, data, error))
		return NULL;
	if (manifest->errors->len == 0 &&
	    (!match_and_sort(cli, manifest, error) || !attributes_resolve(cli, manifest, error)))
		return NULL;
	if (!apply_files_report(manifest, error))
		return NULL;
	if (manifest->objects->len == 0) {
		g_autofree char *names = g_strjoinv(", ", (char **)paths);
		return error_set(error, ERROR_INVALID, "there is no object in %s", names);
	}
	return g_steal_pointer(&manifest);
}
