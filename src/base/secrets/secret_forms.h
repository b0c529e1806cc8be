/* The ways in which a driver may print a value that it was given. No I/O. */
#pragma once

/* The value, trimmed; as Go, JSON, Python and protobuf's text format quote it, also inside a second
 * pair of quotes; as a part of a URL; and in base64, hexadecimal and decimal bytes. Each form comes
 * once. "true" and "false" have none: they are switches, and all over any log. Free with
 * g_strfreev. */
char **secret_forms(const char *value);
