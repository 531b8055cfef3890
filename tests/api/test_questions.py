"""The command line and the questions agree, and every interface has every question."""

import argparse

import msgspec
import pytest
from support.asking import EXAMPLES, OF_THE_PAGES

from spanbook.book.book import Book, Tables
from spanbook.features.catalog import QUESTIONS
from spanbook.features.digest.operations import Score
from spanbook.interfaces.cli.main import build_parser

# These choose how or where an answer is written, or they name a file or a command.
ONLY_FOR_COMMANDS = {
    *("help", "json", "all", "csv", "markdown", "html", "schema", "out", "force", "junit"),
    *("home", "prices", "rerun", "rerun_timeout", "allow_write"),
}
COMMANDS = [each for each in (*QUESTIONS, Score) if each.command not in OF_THE_PAGES]


@pytest.mark.parametrize("question", COMMANDS, ids=lambda each: each.command)
def test_a_command_takes_its_questions_parameters(question):
    [chooser] = [each for each in build_parser()._actions if isinstance(each, argparse._SubParsersAction)]
    command = chooser.choices["show" if question.command == "span" else question.command]
    options = {each.dest: each.default for each in command._actions if each.dest not in ONLY_FOR_COMMANDS}
    fields = {each.name: None if each.required else each.default for each in msgspec.structs.fields(question)}
    if question.command == "show":
        del options["span"]
    if fields.get("run") == "last":
        fields["run"] = None
    # Every command takes a zone, for the times that it prints.
    assert options == fields | {"tz": None}


def test_every_question_has_a_method_a_table_and_an_example():
    assert {name for name, *_ in EXAMPLES} | OF_THE_PAGES.keys() == {each.command for each in QUESTIONS}
    for question in QUESTIONS:
        assert getattr(Book, question.command).__doc__.startswith(question.description())
        assert hasattr(Tables, question.command) == (question.rows is not None)
