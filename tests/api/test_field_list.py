"""What `fields` says of each name is what the other commands do with it."""

import pytest

import spanbook

VALUES = {"hour": "2026-09-21T15:00", "day": "2026-09-21", "week": "2026-09-21", "month": "2026-09"}


@pytest.mark.slow
@pytest.mark.parametrize("use", ["where", "by", "sort"])
def test_a_field_is_taken_exactly_where_it_is_said_to_be(filled, use):
    book = spanbook.open(filled)
    for field in book.fields().fields:
        value = field.choices[0] if field.choices else VALUES.get(field.name, "spinning")
        method = book.stats if use == "by" else book.runs
        given = {use: f"{field.name}={value}" if use == "where" else field.name}
        if use in field.used_in:
            method(**given)
        else:
            with pytest.raises(spanbook.SpanbookError, match=field.name):
                method(**given)
