/* Cuts the text of an expression into tokens. */
#pragma once

#include "device/cel/tree.h"

enum token_kind {
	TOKEN_END,
	TOKEN_WORD,
	TOKEN_SYMBOL,
	TOKEN_CONSTANT,
};

struct token {
	enum token_kind kind;
	size_t offset;
	size_t length;
	const struct cel_value *constant;
};

/* Replaces the token by the one after it. A zeroed token comes before the first. */
bool token_advance(struct cel_program *program, struct token *token, GError **error);
