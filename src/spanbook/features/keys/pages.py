"""The admin page, which lists, makes and revokes the keys of one workspace."""

from spanbook.features.keys.operations import KeysCreate, KeysList, KeysRevoke
from spanbook.features.shared.page import Form, Page, PageRequest, PageRoute, Redirect
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot
from spanbook.storage.store import Store


def keys_page(snapshot: Snapshot, request: PageRequest, settings: Settings) -> Page:
    return Page("keys.html", {"result": KeysList().answer(snapshot, settings)})


def create(store: Store, form: dict[str, str]) -> Page:
    given = {name: text for name, text in form.items() if text.strip()}
    given["origin"] = ",".join(form.get("origin", "").split())
    return Page("new_key.html", {"result": KeysCreate.parse(given, from_text=True).apply(store)})


def revoke(store: Store, form: dict[str, str]) -> Redirect:
    KeysRevoke.parse(form).apply(store)
    return Redirect("/keys")


PAGES = [PageRoute("/keys", keys_page, KeysList)]
FORMS = [Form("keys_create", create, "admin"), Form("keys_revoke", revoke, "admin")]
