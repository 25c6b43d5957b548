"""The syntax tree of an expression, or advice on why it has none."""

import ast
import re

from bayesdp.errors import InputError, TooLargeError
from bayesdp.queries.conditions import too_deep

MAX_CHARACTERS = 500_000
_QUOTED = re.compile(r""""(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?""")
USE_DOUBLE_EQUALS = "To compare, write == and not =."
_OPTIONS = (
    "where|by|clip|labels|normalize|candidates|count_ties|depth|opened"
    "|intercept|(?:data_)?norm|(?:intercept_)?penalty"
)
_SYNTAX_ADVICE = {
    "[“”‘’]": "Use straight quotes.",
    r"&&|\|\||!(?!=)|\b(AND|OR|NOT|IN)\b": "Write `and`, `or`, `not` and `in`, in lower case.",
    r"=>|=<|<>|===|[≤≥≠]": "The comparisons are ==, !=, <, <=, > and >=.",
    r"(?<![\w.])0\d": 'Put a label such as "01" or a date such as "2024-01-31" in quotes.',
    r"\(\s*\*\s*\)": "The total is count().",
    rf"\b(?!(?:{_OPTIONS})\b)\w+\s*=(?!=)": USE_DOUBLE_EQUALS,
}


def syntax_tree(text: str) -> ast.expr:
    if not isinstance(text, str) or not text.strip():
        raise InputError("there is no expression. Give text such as count(age >= 65).")
    if len(text) > MAX_CHARACTERS:
        raise TooLargeError(f"it has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}. Shorten it.")
    unquoted = _QUOTED.sub('""', text)
    if re.search(r'(?i)\b(fr?|rf)""', unquoted):  # Python takes quadratic time to parse one
        raise InputError("an f-string is not allowed in an expression. Write the label in plain quotes.")
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (RecursionError, MemoryError):  # the parser's own ways of saying so
        raise too_deep() from None
    except (SyntaxError, ValueError) as error:
        cause = re.split(r"[.;] ", getattr(error, "msg", str(error)))[0]
        if "too many nested" in cause:
            raise too_deep() from None
        place = f" at character {offset}" if (offset := getattr(error, "offset", None)) else ""
        advice = next(
            (advice for pattern, advice in _SYNTAX_ADVICE.items() if re.search(pattern, unquoted)),
            'Check the brackets, put labels in quotes, and write a name that is not one word as col("...").',
        )
        raise InputError(f"{cause}{place}. {advice}") from None
