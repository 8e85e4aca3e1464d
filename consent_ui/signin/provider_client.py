"""An OpenID Connect client for the code flow with PKCE, on Authlib's messages and checks."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import httpx
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from joserfc.errors import JoseError

from authz_server.directory import provider_claims
from authz_server.directory.federation import SignInFailure
from authz_server.directory.provider_claims import MAX_SUBJECT, ProviderClaims
from authz_server.integrations import Provider
from authz_server.store.waiting import WorkQueue
from consent_ui.signin.provider_http import Calls, Unavailable, error_in, quoted
from sayso import urls, web
from sayso.clock import SKEW, Clock
from sayso.errors import ConfigError, Invalid
from sayso.formats import jose
from sayso.formats.keys import PublicKey, public_key
from sayso.formats.strict_json import Object
from sayso.oauth_client import client_options, why_no_answer

TIMEOUT, USERINFO_TIMEOUT = 10, 5
MAX_CALLS, MAX_WAITING = 16, 256  # anyone can make us call a provider, by beginning to sign in
METADATA_FRESH_FOR = 3600
MAX_JWT_BYTES = 128 * 1024  # it may list hundreds of groups
ALGORITHMS = (*jose.ALGORITHMS, "RS256")

_NO_ANSWER = (httpx.HTTPError, TimeoutError, ConfigError, Unavailable)


@dataclass(frozen=True)
class LoginAttempt:
    """The values that tie an authorization request to its callback."""

    redirect_uri: str
    state: str
    nonce: str
    verifier: str
    fresh_since: int | None  # for reauthentication: the earliest `auth_time` to accept


class ProviderClient:
    def __init__(self, provider: Provider, clock: Clock) -> None:
        self.provider, self._clock = provider, clock
        self._metadata: Object = {}
        self._fetched_at = 0.0
        self.calls = WorkQueue(provider.issuer, MAX_CALLS, max_waiting=MAX_WAITING)

    async def authorization_url(self, attempt: LoginAttempt, *, switch_account: bool) -> str:
        prompt = {"prompt": "login", "max_age": "0"} if attempt.fresh_since else {}
        if switch_account and not prompt:  # few providers know select_account, but Google does
            prompt = {"prompt": "login" if self.provider.reauth else "select_account"}
        async with self._calls() as calls, asyncio.timeout(TIMEOUT):
            await self._refresh_metadata(calls)
            return prepare_grant_uri(
                self._endpoint("authorization_endpoint"),
                self.provider.client_id,
                "code",
                attempt.redirect_uri,
                list(dict.fromkeys(["openid", *self.provider.scopes])),
                attempt.state,
                nonce=attempt.nonce,
                code_challenge=create_s256_code_challenge(attempt.verifier),
                code_challenge_method="S256",
                **prompt,
            )

    async def redeem(
        self, attempt: LoginAttempt, code: str, stated_issuer: str | None
    ) -> ProviderClaims:
        """Exchange the code for tokens, verify them, and return what they say of the person."""
        async with self._calls() as calls:
            async with asyncio.timeout(TIMEOUT):
                await self._refresh_metadata(calls)
                self._check_stated_issuer(stated_issuer)
                tokens = await self._exchange(calls, attempt, code)
                keys = await self._keys(calls)
            claims = self._check_id_token(tokens, keys, attempt)
            try:
                info, fault = await self._userinfo(calls, tokens, keys), None
            except (Invalid, *_NO_ANSWER) as failure:  # the ID token alone proves who they are
                info, fault = None, _cause(failure)
            if info is not None and info["sub"] != claims["sub"]:  # OpenID Connect Core §5.3.2
                raise Invalid("UserInfo is about someone else.")
            return provider_claims.read(self.provider, provider_claims.merged(claims, info), fault)

    @asynccontextmanager
    async def _calls(self) -> AsyncIterator[Calls]:
        """Yield the means to call the provider. Whatever fails becomes a `SignInFailure`."""
        try:
            async with httpx.AsyncClient(**client_options(self.provider.issuer)) as http:
                yield Calls(http, self.provider.client_secret)
        except _NO_ANSWER as failure:
            description = "Your sign-in provider cannot be reached. Try again in a moment."
            raise SignInFailure(description, _cause(failure), "temporarily_unavailable") from None
        except Invalid as fault:
            description = "Your sign-in provider's answer was not accepted."
            raise SignInFailure(description, _cause(fault)) from None

    async def _refresh_metadata(self, calls: Calls) -> None:
        if self._fetched_at + METADATA_FRESH_FOR < self._clock():
            url = self.provider.issuer.removesuffix("/") + "/.well-known/openid-configuration"
            metadata = (await calls.fetch("GET", url)).json()
            if (issuer := metadata.get("issuer")) != self.provider.issuer:  # Discovery §4.3
                raise _other_issuer("Its metadata", issuer)
            self._metadata, self._fetched_at = metadata, self._clock()

    def _check_stated_issuer(self, stated: str | None) -> None:
        """Refuse a callback that another provider sent (RFC 9207 §2.4)."""
        must_state = self._metadata.get("authorization_response_iss_parameter_supported")
        if stated != self.provider.issuer and (stated or must_state):
            raise _other_issuer("The callback", stated)

    def _endpoint(self, name: str) -> str:
        try:
            return urls.link(str(self._metadata.get(name)))
        except Invalid as fault:
            raise Invalid(f"Its metadata has no usable {name}: {fault}") from None

    async def _exchange(self, calls: Calls, attempt: LoginAttempt, code: str) -> Object:
        offered = self._metadata.get("token_endpoint_auth_methods_supported")
        takes_basic = not isinstance(offered, list) or "client_secret_basic" in offered
        method = "client_secret_basic" if takes_basic else "client_secret_post"
        auth = ClientAuth(self.provider.client_id, self.provider.client_secret, method)
        form = prepare_token_request(
            "authorization_code",
            redirect_uri=attempt.redirect_uri,
            code=code,
            code_verifier=attempt.verifier,
        )
        url, headers, body = auth.prepare(
            "POST", self._endpoint("token_endpoint"), {"Content-Type": web.FORM}, form
        )
        calls.secrets += [code, attempt.verifier, headers.get("Authorization", "")[len("Basic ") :]]
        tokens = (await calls.fetch("POST", url, headers=headers, content=body)).json()
        calls.secrets += [str(it) for name, it in tokens.items() if name.endswith("_token")]
        if "id_token" not in tokens:
            reason = error_in(tokens, calls.secrets) or "check that it allows the scope openid"
            raise Invalid(f"It gave no ID token: {reason}.")
        return tokens

    async def _keys(self, calls: Calls) -> list[PublicKey]:
        """Fetch the provider's keys. They are not cached, so that a rotation is never missed."""
        published = (await calls.fetch("GET", self._endpoint("jwks_uri"))).json().get("keys")
        keys = []
        for each in published[:50] if isinstance(published, list) else []:
            with suppress(Invalid):  # a key set may hold key types that we do not use
                keys.append(public_key(each))
        return keys

    def _check_id_token(
        self, tokens: Object, keys: list[PublicKey], attempt: LoginAttempt
    ) -> Object:
        """Verify the ID token (OpenID Connect Core §3.1.3.7), and return its claims."""
        unverified = jose.parse(str(tokens.get("id_token")), "The ID token", MAX_JWT_BYTES)
        claims = unverified.verify(keys, ALGORITHMS)
        if (issuer := claims.text("iss")) != self.provider.issuer:
            raise _other_issuer("The ID token", issuer)
        claims.check_lifetime(self._clock(), leeway=SKEW)  # it names the clocks; Authlib does not
        expected = {"nonce": attempt.nonce, "client_id": self.provider.client_id}
        try:
            id_token = CodeIDToken(claims.members, unverified.header, params=expected)
            id_token.validate(now=int(self._clock()), leeway=SKEW)
        except (JoseError, TypeError) as fault:
            raise claims.fault(f"is invalid: {quoted(str(fault))}") from None
        if len(claims.text("sub")) > MAX_SUBJECT:
            raise claims.fault(f"has a 'sub' longer than {MAX_SUBJECT} characters")
        if attempt.fresh_since:
            _check_is_fresh(claims, attempt.fresh_since)
        return claims.members

    async def _userinfo(self, calls: Calls, tokens: Object, keys: list[PublicKey]) -> Object | None:
        """Fetch UserInfo, where many providers put the names and groups that the ID token lacks."""
        if not self._metadata.get("userinfo_endpoint"):
            return None
        headers = {"Authorization": f"Bearer {tokens.get('access_token')}".encode()}
        async with asyncio.timeout(USERINFO_TIMEOUT):
            answer = await calls.fetch("GET", self._endpoint("userinfo_endpoint"), headers=headers)
        is_signed = answer.media_type == "application/jwt"
        info = self._check_signed_userinfo(answer.body, keys) if is_signed else answer.json()
        if "sub" not in info:
            raise Invalid(f"It names nobody: {error_in(info, calls.secrets) or 'it has no sub'}.")
        return info

    def _check_signed_userinfo(self, body: bytes, keys: list[PublicKey]) -> Object:
        signed = jose.parse(body.decode("latin-1").strip(), "Its JWT", MAX_JWT_BYTES)
        claims = signed.verify(keys, ALGORITHMS)
        claims.expect("iss", self.provider.issuer)  # OpenID Connect Core §5.3.2
        if self.provider.client_id not in claims.audiences():
            raise claims.fault("has the wrong 'aud'")
        return claims.members


def _check_is_fresh(claims: jose.Claims, since: int) -> None:
    """Refuse an ID token that does not show a sign-in made since we asked for one."""
    is_stated = "auth_time" in claims.members
    if not is_stated or claims.time("auth_time") < since - SKEW:
        description = "Your sign-in provider did not confirm a new sign-in. Use a passkey instead."
        shown = "shows an earlier sign-in" if is_stated else "has no 'auth_time'"
        reason = f"The ID token {shown}, though we asked for a new one. See `reauth`."
        raise SignInFailure(description, reason)


def _other_issuer(what: str, named: object) -> Invalid:
    issuer = f"the issuer '{quoted(named)}'" if isinstance(named, str) else "no issuer"
    return Invalid(f"{what} names {issuer}, and `issuer` must be exactly the same.")


def _cause(failure: Exception) -> str:
    if isinstance(failure, Invalid | Unavailable):
        return str(failure)
    cause = str(failure) if isinstance(failure, ConfigError) else why_no_answer(failure)
    return f"It cannot be reached: {cause.rstrip('.')}."
