#include "device/cel/lexer.h"

#include <errno.h>
#include <string.h>

#define DIGITS "0123456789"

static bool is_word_character(char c)
{
	return g_ascii_isalnum(c) || c == '_';
}

static const char *skip_blanks(const char *at)
{
	for (;;) {
		at += strspn(at, " \t\r\n\f");
		if (at[0] != '/' || at[1] != '/')
			return at;
		at += strcspn(at, "\n");
	}
}

static bool read_number(struct cel_program *program, struct token *token, GError **error)
{
	const char *start = program->text + token->offset;
	const char *rest = start + strspn(start, DIGITS);
	char *end;
	errno = 0;
	if ((rest[0] == '.' && g_ascii_isdigit(rest[1])) || g_ascii_tolower(rest[0]) == 'e') {
		token->constant = cel_double(program->constants, g_ascii_strtod(start, &end));
	} else {
		guint base = g_ascii_tolower(start[1]) == 'x' ? 16 : 10;
		token->constant = cel_int(program->constants, g_ascii_strtoll(start, &end, base));
	}
	if (errno == ERANGE)
		return program_fail(program, token->offset, error, "the number is out of range");
	if (is_word_character(*end))
		return program_fail(program, token->offset, error,
				    "this is not a number; write an amount as quantity('4Gi')");
	token->length = (size_t)(end - start);
	return true;
}

/* Reads what follows a backslash. Returns what follows that, or NULL. */
static const char *read_escape(const char *at, GString *text)
{
	static const char written[] = "abfnrtv\\'\"`?";
	static const char meant[] = "\a\b\f\n\r\t\v\\'\"`?";
	const char *simple = *at ? strchr(written, *at) : NULL;
	if (simple) {
		g_string_append_c(text, meant[simple - written]);
		return at + 1;
	}

	int base = 16;
	int count = *at == 'U' ? 8 : *at == 'u' ? 4 : 2;
	if (*at && strchr("xXuU", *at)) {
		at++;
	} else {
		base = 8;
		count = 3;
	}
	gunichar code = 0;
	for (; count > 0; count--, at++) {
		int digit = g_ascii_xdigit_value(*at);
		if (digit < 0 || digit >= base)
			return NULL;
		code = code * (gunichar)base + (gunichar)digit;
	}
	if (code == 0 || !g_unichar_validate(code))
		return NULL;
	g_string_append_unichar(text, code);
	return at;
}

static bool read_string(struct cel_program *program, struct token *token, GError **error)
{
	const char *start = program->text + token->offset;
	bool raw = g_ascii_tolower(*start) == 'r';
	const char *quote = start + raw;
	size_t quote_length = quote[1] == *quote && quote[2] == *quote ? 3 : 1;
	g_autoptr(GString) text = g_string_new(NULL);

	const char *at = quote + quote_length;
	while (strncmp(at, quote, quote_length) != 0) {
		size_t offset = (size_t)(at - program->text);
		if (!*at || (*at == '\n' && quote_length == 1))
			return program_fail(program, token->offset, error,
					    "the string is not closed");
		if (*at != '\\' || raw)
			g_string_append_c(text, *at++);
		else if (!(at = read_escape(at + 1, text)))
			return program_fail(program, offset, error,
					    "unknown escape; for a backslash write \\\\");
	}
	token->length = (size_t)(at - start) + quote_length;
	token->constant = cel_text(program->constants, CEL_STRING, text->str);
	return true;
}

static bool read_symbol(struct cel_program *program, struct token *token, GError **error)
{
	static const char *const pairs[] = {"==", "!=", "<=", ">=", "&&", "||"};
	const char *start = program->text + token->offset;
	token->kind = TOKEN_SYMBOL;
	token->length = 2;
	for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
		if (strncmp(start, pairs[i], 2) == 0)
			return true;

	token->length = 1;
	if (strchr("()[]{}.,?:!<>+-*/%", *start))
		return true;
	if (strchr("=&|", *start))
		return program_fail(program, token->offset, error,
				    "unexpected \"%c\"; did you mean \"%c%c\"?", *start, *start,
				    *start);
	return program_fail(program, token->offset, error, "unexpected \"%.*s\"",
			    (int)(g_utf8_next_char(start) - start), start);
}

static bool is_quote(char c)
{
	return c == '\'' || c == '"';
}

bool token_advance(struct cel_program *program, struct token *token, GError **error)
{
	const char *end = program->text + token->offset + token->length;
	const char *start = skip_blanks(end);
	*token = (struct token){TOKEN_CONSTANT,
				.offset = (size_t)((*start ? start : end) - program->text)};
	if (is_quote(*start) || (g_ascii_tolower(*start) == 'r' && is_quote(start[1])))
		return read_string(program, token, error);
	if (g_ascii_isdigit(*start) || (*start == '.' && g_ascii_isdigit(start[1])))
		return read_number(program, token, error);
	if (*start && !is_word_character(*start))
		return read_symbol(program, token, error);

	token->kind = *start ? TOKEN_WORD : TOKEN_END;
	while (is_word_character(start[token->length]))
		token->length++;
	return true;
}
