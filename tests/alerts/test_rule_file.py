"""What is wrong in a file of alerts is refused with its line."""

import pytest
from support.alerting import OUTAGE, SECRET, rule_file

from spanbook.errors import SpanbookError
from spanbook.features.alerts.rule_file import parse_rule_file

HOOK = '[[receiver]]\nkind = "webhook"\nurl = "https://example.com/in"\n'
BUDGET = '[[budget]]\nusd = 5\nper = "day"\n'


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ('[[objective]]\nmax = 1\nmetric = "latency"', 3, "unknown metric 'latency'"),
        ('[[objective]]\nmetric = "success_rate"', 1, "it needs a `max` or a `min`"),
        ('[[objective]]\nmetric = "success_rate"\nmin = 0.9\nwindow = "soon"', 4, "`window` is a time"),
        ('[[objective]]\nmetric = "success_rate"\nmin = 0.9\nwindw = "5m"', 4, "did you mean `window`?"),
        ('[[objective]]\nmetric = "success_rate"\nmax_fall = 0.1', 3, "need a release as `baseline`"),
        ('[[budget]]\nper = "week"\nusd = 5', 2, "'week'"),
        ('[[budget]]\nper = "day"\nusd = "$5"', 3, "`usd"),
        ('[[budget]]\nper = "day"\nusd = nan', 3, "finite"),
        (BUDGET + BUDGET, 4, "another rule is also called 'daily-budget'"),
        (BUDGET + 'to = ["pager"]', 4, "'pager', which is no receiver"),
        (BUDGET + 'link = "https://example.com"', 4, "above the first"),
        (BUDGET + 'where = { stop_reason = "eror" }', 4, "unknown stop_reason 'eror'"),
        (BUDGET + 'labels = { "a b" = "c" }', 4, "letters, digits"),
        ("[[incidents]]", 1, "did you mean `incident`?"),
        ("[[incident]]\nid = = 1", 2, "not valid TOML"),
        (HOOK, 1, "needs `secret_env`"),
        (HOOK + f'secret_env = "{SECRET}"', 4, "the name of an environment variable"),
        ('[[receiver]]\nkind = "slack"\nurl = "https://hooks.slack.com/services/T/B/hush"', 3, "is a secret"),
        ('[[receiver]]\nkind = "alertmanager"\nurl = "https://me:hush@example.com"', 3, "may not hold a password"),
        ('[[receiver]]\nkind = "alertmanager"\nurl = "example.com:9093"', 3, "must give a URL"),
    ],
)
def test_a_wrong_entry_is_refused_with_its_line(cli, text, line, cause):
    error = cli.error("alerts", rule_file(OUTAGE, text))
    assert f"line {line + 7}" in error
    assert cause in error
    assert "hush" not in error and SECRET not in error


@pytest.mark.parametrize("text", ['tz = "Mars"', "every = 15", 'every = "0s"', 'link = "https://a.example/?token=1"'])
def test_a_wrong_setting_is_refused_with_its_line(cli, text):
    assert "alerts.toml, line 2: " in cli.error("alerts", rule_file("# Ours", text, OUTAGE))


def test_a_file_without_rules_is_refused(cli):
    assert "holds no [[objective]]" in cli.error("alerts", rule_file(""))


def test_a_file_saved_on_windows_reads_the_same(cli, tmp_path):
    (tmp_path / "saved.toml").write_bytes((OUTAGE + "[incident]").replace("\n", "\r\n").encode("utf-8-sig"))
    assert cli.json("alerts", "saved.toml", code=3) == cli.json("alerts", rule_file(OUTAGE, "[[incident]]"), code=3)


@pytest.mark.parametrize(("secret", "cause"), [("", "is not set"), ("password", "at least 24 bytes")])
def test_a_secret_is_needed_only_to_send(cli, monkeypatch, secret, cause):
    monkeypatch.setenv("HOOK_SECRET", secret)
    text = f'{OUTAGE}{HOOK}secret_env = "HOOK_SECRET"'
    assert cause in cli.json("alerts", rule_file(text), code=3)["notes"][0]
    with pytest.raises(SpanbookError, match=f"line 10: .*{cause}"):
        parse_rule_file(text, "rules", with_secrets=True)


def test_a_token_is_not_sent_over_the_internet_as_text(monkeypatch):
    monkeypatch.setenv("TOKEN", "hush")
    text = f'{OUTAGE}[[receiver]]\nkind = "alertmanager"\nurl = "http://example.com"\ntoken_env = "TOKEN"'
    with pytest.raises(SpanbookError, match="use https"):
        parse_rule_file(text, "rules", with_secrets=True)
