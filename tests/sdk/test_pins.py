import spanbook
from spanbook.testing import capture


def test_pinned_factors_are_known_before_init_and_label_the_runs(monkeypatch):
    assert not spanbook.pinned("model")
    monkeypatch.setenv("SPANBOOK_PIN", "model, retry_policy,")
    assert [spanbook.pinned(name) for name in ("model", "retry_policy", "retry", "")] == [True, True, False, False]
    with capture() as captured:
        with spanbook.run("r"):
            pass
        assert captured.spans()[0].resource["spanbook.pin"] == "model,retry_policy"
