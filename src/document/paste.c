#include "document/paste.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#define CURLY_QUOTES "this line has curly quotes; use straight ones"

const char *paste_fault(const char *text)
{
	static const struct {
		const char *sign;
		bool at_start;
		const char *message;
	} faults[] = {
		{"```", true, "this line is a Markdown fence; remove it"},
		{"\u00a0", false, "this line has a no-break space (U+00A0); use an ordinary one"},
		{"\u200b", false, "this line has a zero-width space (U+200B); remove it"},
		{"\u201c", true, CURLY_QUOTES},
		{"\u2018", true, CURLY_QUOTES},
		{"\033[", false, "this line has a terminal's colour codes; remove them"},
	};
	g_autofree char *line = g_strndup(text, strcspn(text, "\n"));
	for (size_t i = 0; i < G_N_ELEMENTS(faults); i++) {
		const char *found = strstr(line, faults[i].sign);
		if (found && (found == line || !faults[i].at_start))
			return faults[i].message;
	}
	return NULL;
}
