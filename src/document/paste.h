/* What comes along, often unseen, when text is copied from a web page, a chat or a terminal. */
#pragma once

/* A message about such a thing in the first line of the text, or NULL. It is for text outside
 * quotes, or a line that did not parse. */
const char *paste_fault(const char *text);
