"""Map DuckDB's functions to ClickHouse's. `{0}` and so on are the arguments."""

from collections.abc import Callable

# By name and number of arguments. With None for that, `{0}` is all of them.
SCALARS: dict[tuple[str, int | None], str] = {
    ("strlen", 1): "toInt64(length({}))",
    ("coalesce", None): "coalesce({0})",
    ("greatest", None): "greatest({0})",
    ("least", None): "least({0})",
    ("nullif", 2): "nullIf({0}, {1})",
    ("abs", 1): "if({0} < 0, -{0}, {0})",
    ("floor", 1): "floor(toFloat64({0}))",
    ("ceil", 1): "ceil(toFloat64({0}))",
    ("sqrt", 1): "sqrt(toFloat64({0}))",
    # ClickHouse's `log` is good to only nine digits.
    ("ln", 1): "(log2(toFloat64({0})) * 0.6931471805599453)",
    # ClickHouse rounds a half to the even number.
    ("round", 1): "(trunc({0}) + if(abs({0} - trunc({0})) * 2 >= 1, sign({0}), 0))",
    ("lower", 1): "lowerUTF8({0})",
    ("starts_with", 2): "startsWith({0}, {1})",
    ("contains", 2): "(position({0}, {1}) > 0)",
    # Not DuckDB's. Unlike `position`, it lets the n-gram index skip rows.
    ("has_words", 2): "like({0}, {1})",
    ("md5", 1): "lower(hex(MD5({0})))",
    ("md5_number_lower", 1): "reinterpretAsUInt64(substring(MD5({0}), 9, 8))",
    ("list_contains", 2): "if(isNull({1}) AND notEmpty({0}), NULL, has({0}, {1}))",
    ("array_to_string", 2): "arrayStringConcat({0}, {1})",
    ("list_has_any", 2): "hasAny({0}, {1})",
}
# ClickHouse gives these as 0 and 1.
TESTS = frozenset({"starts_with", "contains", "has_words", "list_contains", "list_has_any"})

# ClickHouse writes what it extracts anew, 1.0 as 1, so anything but a text is cut from the document as it stands.
# The cutting also finds a nested key, so its result is checked. `{2}` is the key as JSON writes it.
_PARSED, _CUT = "JSONExtractRaw({0}, {1})", "simpleJSONExtractRaw({0}, {2})"
JSON_TEXT = (
    f"multiIf({_PARSED} IN ('', 'null'), NULL, startsWith({_PARSED}, '\"'), JSONExtractString({_PARSED}), "
    f"JSONExtractRaw({_CUT}) = {_PARSED}, {_CUT}, {_PARSED})"
)

# Adding this makes a whole number 128 bits wide, and is an error for a fraction, which a cast would cut.
WIDE = "({0} + toInt128(0))"

# Applies one of ClickHouse's aggregates to arguments, with the call's FILTER and OVER.
Apply = Callable[..., str]


def _count(apply: Apply, *arguments: str) -> str:
    return f"toInt64(ifNull({apply('count', *arguments)}, 0))"


def _sum(apply: Apply, value: str) -> str:
    return apply("sumOrNull", value)


def _quantiles(apply: Apply, value: str, ranks: list[float]) -> str:
    # ClickHouse takes the value after floor(p * n), which is one too far if that is whole. A rank that is a hair lower
    # mends that case and no other, for up to 10^11 values and three decimals.
    lowered = ", ".join(f"{max(0, rank - 1e-14):.17f}" for rank in ranks)
    return apply("quantilesExact", value, parameters=f"({lowered})")


def quantile(apply: Apply, value: str, rank: float) -> str:
    return f"if({_count(apply, value)} > 0, {_quantiles(apply, value, [rank])}[1], NULL)"


def quantile_list(apply: Apply, value: str, ranks: list[float]) -> str:
    # An array cannot be null, but a Dynamic can.
    return f"if({_count(apply, value)} > 0, CAST({_quantiles(apply, value, ranks)}, 'Dynamic'), NULL)"


# By name and number of arguments. Over no rows, ClickHouse's own give 0 or an empty text.
AGGREGATES: dict[tuple[str, int], Callable[..., str]] = {
    ("count", 0): _count,
    ("count", 1): _count,
    ("count_distinct", 1): lambda apply, value: f"toInt64(ifNull({apply('uniqExact', value)}, 0))",
    ("sum", 1): _sum,
    ("avg", 1): lambda apply, value: f"(toFloat64({_sum(apply, value)}) / {_count(apply, value)})",
    ("min", 1): lambda apply, value: apply("minOrNull", value),
    ("max", 1): lambda apply, value: apply("maxOrNull", value),
    ("bool_or", 1): lambda apply, value: f"toBool({apply('maxOrNull', value)})",
    ("bool_and", 1): lambda apply, value: f"toBool({apply('minOrNull', value)})",
    ("arg_min", 2): lambda apply, value, order: apply("argMinOrNull", value, order),
    ("arg_max", 2): lambda apply, value, order: apply("argMaxOrNull", value, order),
    ("row_number", 0): lambda apply: f"toInt64({apply('row_number')})",
}
