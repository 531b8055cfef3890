"""A command's options as the question that the other interfaces ask."""

from spanbook.features.shared.operation import Question, R
from spanbook.features.shared.time_zones import zone_name
from spanbook.interfaces.cli.options import Options
from spanbook.interfaces.cli.session import open_store


def ask(kind: type[Question[R]], options: Options) -> R:
    given = vars(options) | {"tz": options.tz and zone_name(options.tz)}
    question = kind.parse({name: given[name] for name in kind.__struct_fields__})
    store = open_store(options)
    with store.read() as snapshot:
        return question.answer(snapshot, store.settings)
