"""A run's service, release and environment: from `spanbook run`'s flags, `init`, or OpenTelemetry's variables."""

import pytest
from support.cli import python_command
from support.leaks import API_KEY, leaks

import spanbook

OWN_RUN = """
    import spanbook
    spanbook.init("from-init", release="from-init")
    with spanbook.run("ask"):
        pass
"""


def labels(cli):
    return cli.rows("SELECT service, release, environment FROM runs")


@pytest.mark.parametrize(
    ("flags", "source", "expected"),
    [
        (["--service", "shop", "--release=2", "--environment", "ci"], "pass", ["shop", "2", "ci"]),
        (["--release", ""], "pass", ["named", "1 beta", "staging"]),
        (["--release", "2"], OWN_RUN, ["from-init", "2", "staging"]),
    ],
)
def test_a_flag_comes_before_init_and_that_before_the_variables(cli, monkeypatch, flags, source, expected):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "named")
    monkeypatch.setenv(
        "OTEL_RESOURCE_ATTRIBUTES", "service.name=listed,service.version=1%20beta,deployment.environment.name=staging"
    )
    cli("run", *flags, "--", *python_command(source))
    assert labels(cli) == [expected]


def test_the_variables_are_read_as_people_type_them_and_scrubbed(cli, home, monkeypatch):
    monkeypatch.setenv(
        "OTEL_RESOURCE_ATTRIBUTES",
        f" service.name = shop, odd,,deployment.environment=prod,service.version=,team=a=b,note={API_KEY},",
    )
    spanbook.init(strict=True)
    with spanbook.run("ask"):
        pass
    [[resource]] = cli.rows("SELECT resource FROM spans")
    assert (resource["service.name"], resource["deployment.environment.name"]) == ("shop", "prod")
    assert (resource["team"], "service.version" in resource) == ("a=b", False)
    assert not leaks(home)
