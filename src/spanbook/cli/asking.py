"""A command's options as the question that the other interfaces ask."""

from spanbook.cli.options import Options
from spanbook.cli.session import open_store
from spanbook.queries.zones import zone_name
from spanbook.questions.question import Question, R


def ask(kind: type[Question[R]], options: Options) -> R:
    given = vars(options) | {"tz": options.tz and zone_name(options.tz)}
    question = kind.parse({name: given[name] for name in kind.__struct_fields__})
    store = open_store(options)
    with store.read() as snapshot:
        return question.answer(snapshot, store.settings)
