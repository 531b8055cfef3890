"""The commands that score a run."""

from spanbook.features.scores.operations import Score
from spanbook.features.shared.options import Commands, Options, parse_options


def register(commands: Commands) -> None:
    commands.add_operation(Score, score)


def score(options: Options) -> None:
    from spanbook.features.scores.scoring import parse_score
    from spanbook.features.scores.terminal import show_score
    from spanbook.features.shared.session import emit, open_store

    operation = parse_options(Score, options, value=parse_score(options.value))
    emit(options, operation.apply(open_store(options)), show_score)
