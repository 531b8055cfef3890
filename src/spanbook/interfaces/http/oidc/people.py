"""Turn a provider's claims into a person's name and roles."""

from collections.abc import Mapping
from typing import Any, get_args

from spanbook.interfaces.http.limits import Refusal
from spanbook.interfaces.http.oidc.settings import OidcSettings, PersonRole
from spanbook.model.roles import Caller, Role
from spanbook.model.values import storable
from spanbook.model.wording import listed

Claims = Mapping[str, Any]


def person_of(oidc: OidcSettings, token: Claims, userinfo: Claims) -> Caller:
    """Say who has signed in, or raise a Refusal if they have no role. The ID token counts before userinfo."""
    # An address counts only with the same source's word that it is verified.
    name = storable(verified_email(token) or verified_email(userinfo) or f"subject:{token['sub']}")
    claim = token.get(oidc.groups_claim, userinfo.get(oidc.groups_claim))
    groups = [each for each in (claim if isinstance(claim, list) else [claim]) if isinstance(each, str)]
    roles: dict[str, Role] = {}
    for workspace, role_of in oidc.roles.items():
        if held := [role_of[group] for group in groups if group in role_of]:
            roles[workspace] = max(held, key=get_args(PersonRole).index)
    if not roles:
        why = _why_no_role(oidc.groups_claim, groups, token)
        raise Refusal(403, f"you are {name}, but {why}. Ask whoever runs this server for a role")
    return Caller(name, roles)


def verified_email(claims: Claims) -> str | None:
    # Some providers send the flag as text, and Microsoft Entra ID has one of its own.
    is_verified = claims.get("email_verified", claims.get("xms_edov")) in (True, "true")
    email = claims.get("email")
    return email if is_verified and isinstance(email, str) and "@" in email else None


def _why_no_role(claim: str, groups: list[str], token: Claims) -> str:
    if groups:
        return f"none of your groups ({storable(listed(groups, 20))}) has a role here"
    if isinstance(left_out := token.get("_claim_names"), dict) and claim in left_out:
        return f"the provider left out the claim `{claim}`, as it does for someone in too many groups"
    return f"the provider named no group of yours in the claim `{claim}`"
