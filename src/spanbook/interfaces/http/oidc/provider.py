"""The code flow with an OpenID provider, through Authlib, which needs the `oidc` extra.

Nothing of the provider's is kept between requests, so its new keys and addresses count at once.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client.errors import InvalidIDTokenError, MismatchingIssuerError
from authlib.integrations.starlette_client import StarletteIntegration, StarletteOAuth2App
from joserfc.errors import JoseError

from spanbook.interfaces.http.limits import Refusal
from spanbook.interfaces.http.oidc.attempts import Attempt
from spanbook.interfaces.http.oidc.people import Claims, verified_email
from spanbook.interfaces.http.oidc.settings import DISCOVERY_PATH, SECRET_VARIABLE, OidcSettings

_PATIENCE_SECONDS = 15
# Anybody can start a sign-in, and must not use up the sockets that senders need.
_AT_ONCE = 16


class Provider:
    def __init__(self, oidc: OidcSettings, secret: str) -> None:
        self.oidc = oidc
        self._secret = secret
        # Made once, because loading the certificates would hold up the event loop.
        self._tls = httpx2.create_ssl_context()
        self._places = asyncio.Semaphore(_AT_ONCE)

    async def sign_in_url(self, attempt: Attempt, callback: str, *, asks_again: bool) -> str:
        """Give the provider's page for signing in. With `asks_again`, it asks even someone whom it knows."""
        async with self._client() as client:
            made = await client.create_authorization_url(
                callback,
                state=attempt.state,
                nonce=attempt.nonce,
                code_verifier=attempt.verifier,
                prompt="login" if asks_again else None,
            )
            return str(made["url"])

    async def claims_for(self, code: str, attempt: Attempt, callback: str) -> tuple[Claims, Claims]:
        """Redeem a code. Returns the claims of the checked ID token, and of userinfo if the token lacks any."""
        async with self._client() as client:
            tokens = await client.fetch_access_token(callback, code=code, code_verifier=attempt.verifier)
            if (claims := await client.parse_id_token(tokens, attempt.nonce)) is None:
                raise Refusal(502, "the provider sent no ID token; let the client use the scope `openid`")
            is_whole = self.oidc.groups_claim in claims and verified_email(claims)
            if is_whole or "userinfo_endpoint" not in client.server_metadata:
                return claims, {}
            # Given the token's claims, Authlib checks that userinfo is about the same subject.
            return claims, await client.userinfo(token={**tokens, "userinfo": claims})

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[StarletteOAuth2App]:
        """Discover the provider, and turn whatever goes wrong with it into a Refusal."""
        issuer = self.oidc.issuer
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS), self._places:
                yield await self._discover()
        except (TimeoutError, httpx2.HTTPError) as error:
            raise Refusal(502, f"the provider {issuer} {_failure(error)}") from None
        except MismatchingIssuerError:
            raise Refusal(502, f"the provider calls itself by another address than `oidc.issuer`, {issuer}") from None
        except InvalidIDTokenError as error:
            raise Refusal(502, f"the provider's ID token is not valid ({_reason(error)})") from None
        except AuthlibBaseError as error:
            hint = f"; check `oidc.client_id` and {SECRET_VARIABLE}" if "_client" in str(error.error) else ""
            raise Refusal(502, f"the provider did not confirm the sign-in ({_reason(error)}){hint}") from None
        # Authlib takes the shape of an answer on trust.
        except (JoseError, httpx2.InvalidURL, AttributeError, LookupError, RuntimeError, TypeError, ValueError):
            raise Refusal(502, f"{issuer} does not answer as an OpenID provider does; check `oidc.issuer`") from None

    async def _discover(self) -> StarletteOAuth2App:
        client = StarletteOAuth2App(
            StarletteIntegration("oidc"),
            client_id=self.oidc.client_id,
            client_secret=self._secret,
            server_metadata_url=self.oidc.issuer + DISCOVERY_PATH,
            client_kwargs={
                "scope": self.oidc.scope,
                "code_challenge_method": "S256",
                "verify": self._tls,
                "timeout": _PATIENCE_SECONDS,
            },
        )
        methods = (await client.load_server_metadata()).get("token_endpoint_auth_methods_supported")
        if methods and "client_secret_basic" not in methods:
            client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
        return client


def _failure(error: Exception) -> str:
    if isinstance(error, httpx2.HTTPStatusError):
        return f"answered {error.response.status_code} at {error.request.url.path}"
    return f"cannot be reached ({str(error) or 'it took too long'})"


def _reason(error: AuthlibBaseError) -> str:
    return str(error).rstrip(": ")
