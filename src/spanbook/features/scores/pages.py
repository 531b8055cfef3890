"""The form on a run's page, for a verdict and a note."""

from urllib.parse import quote

from spanbook.features.scores.review_form import query_of, save_form
from spanbook.features.shared.page import Form, PageRoute, Redirect
from spanbook.storage.store import Store


def save_verdict(store: Store, form: dict[str, str]) -> Redirect:
    return Redirect(f"/runs/{quote(save_form(store, form))}{query_of(form)}")


PAGES: list[PageRoute] = []
FORMS = [Form("verdict", save_verdict, "reviewer")]
