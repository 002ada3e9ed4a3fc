"""Requests to one Prometheus server. Credentials come from the environment, and go to that address alone."""

import base64
import json
import os
import re
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3

from netanom.core.errors import InputError
from netanom.core.units import format_duration
from netanom.ingest.prometheus.reply import Reply, parse_reply

MAX_REPLY_BYTES = 2**30
PAUSES = (0.3, 1.5)
"""Seconds before the second and the third attempt, where a failure may pass."""

_TOKEN = "NETANOM_PROMETHEUS_TOKEN"
_USER = "NETANOM_PROMETHEUS_USER"
_PASSWORD = "NETANOM_PROMETHEUS_PASSWORD"
_TENANT = "NETANOM_PROMETHEUS_TENANT"

_CONNECT_SECONDS = 5
"""The longest wait for a connection, however long a query may take."""
_READ_BYTES = 2**20
"""A reply is read in pieces of up to this size, so that its time and size can be checked as it comes."""
_ERROR_BYTES = 2000
_MESSAGE_CHARACTERS = 1000
"""How much of a server's error text is read, and how long a message that quotes it may be."""
_SUCCESS_STATUSES = range(200, 300)
_REDIRECT_STATUSES = range(300, 400)
_TEMPORARY_STATUSES = (429, 500, 502, 503, 504)
"""The HTTP statuses of an overloaded or restarting server, after which another attempt is made."""


class TooManySamples(InputError):
    """The server would load more samples than it allows one query."""


class _TemporaryFailure(InputError):
    """A failure that another attempt may not meet."""

    retry_after = 0.0
    """How many seconds the server asks us to wait."""


class Client:
    """Asks the server at `address`, and waits `timeout` seconds for each reply. Threads may share it."""

    def __init__(self, address: str, timeout: float) -> None:
        self.address = address
        self.timeout = timeout
        self.name = f"Prometheus at {address}"
        self._session = requests.Session()
        self._session.trust_env = False  # No proxy sees the credentials, and .netrc adds none.
        self._session.verify = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE") or True
        headers = self._session.headers
        if urlsplit(address).hostname in ("localhost", "127.0.0.1", "::1"):
            headers["Accept-Encoding"] = "identity"  # Compressing takes longer than the query.

        self._secrets = self._authorise()

    def _authorise(self) -> list[str]:
        """Put the environment's credentials into the session's headers, and return those that must stay secret."""
        headers = self._session.headers
        token = _header_value(_TOKEN)
        user = os.environ.get(_USER, "").strip("\r\n")
        password = os.environ.get(_PASSWORD, "").strip("\r\n")
        login = ""
        if user or password:
            if token:
                raise InputError(f"Both {_TOKEN} and a login are set. Unset the one that {self.name} does not take.")
            login = base64.b64encode(os.fsencode(f"{user}:{password}")).decode()
            headers["Authorization"] = f"Basic {login}"
        elif token:
            headers["Authorization"] = f"Bearer {token}"
        if _header_value(_TENANT):
            headers["X-Scope-OrgID"] = _header_value(_TENANT)  # A shared server, such as Mimir, asks whose data it is.
        return [secret for secret in (login, token, password) if secret]

    def close(self) -> None:
        self._session.close()

    def ask(self, endpoint: str, **parameters: object) -> Reply:
        """The reply of /api/v1/`endpoint` to a query. Any failure is an `InputError` that says which it was."""
        reply = self._get(endpoint, parameters, parse_reply)
        reply.warnings = list(map(self._without_secrets, reply.warnings))
        return reply

    def metrics(self, selector: str, start: float, end: float) -> list[str]:
        """The names of the metrics that a selector matches in a period.

        Args:
            selector: A PromQL selector, such as `{job="snmp"}`.
            start: The start of the period, in seconds since 1970.
            end: Its end.
        """
        return self._get("label/__name__/values", {"match[]": selector, "start": start, "end": end}, _parse_metrics)

    def _get(self, endpoint: str, parameters: dict[str, object], parse: Callable[[bytes, str], Any]) -> Any:
        """What `parse` makes of a reply's body and the server's name, after up to three attempts."""
        pauses = list(PAUSES)
        while True:
            try:
                return parse(self._attempt(endpoint, {**parameters, "timeout": f"{self.timeout:g}"}), self.name)
            except InputError as error:
                failure = error
            if not pauses or not isinstance(failure, _TemporaryFailure) or failure.retry_after > self.timeout:
                # Outside the handler, so that no traceback shows the message with its secrets.
                raise type(failure)(self._without_secrets(str(failure)))
            time.sleep(max(pauses.pop(0), failure.retry_after))

    def _without_secrets(self, text: str) -> str:
        """Mask the credentials in a message, since a server may repeat what it was sent, and cut it to length."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text[:_MESSAGE_CHARACTERS]

    def _attempt(self, endpoint: str, parameters: dict[str, Any]) -> bytes:
        """Send one request, and return the body of its reply. Any failure becomes an `InputError`."""
        deadline = time.monotonic() + self.timeout
        body = bytearray()
        try:
            with self._session.get(
                f"{self.address}/api/v1/{endpoint}",
                params=parameters,
                timeout=(min(self.timeout, _CONNECT_SECONDS), self.timeout),  # To connect, and for each read.
                allow_redirects=False,
                stream=True,
            ) as response:
                for block in iter(lambda: response.raw.read1(_READ_BYTES, decode_content=True), b""):
                    body += block
                    if time.monotonic() > deadline:
                        raise TimeoutError
                    if len(body) > MAX_REPLY_BYTES:
                        raise TooManySamples(f"{self.name} sends over 1 GiB at once. Narrow traffic.query.")
        except requests.exceptions.SSLError:
            raise InputError(
                f"{self.name} has a certificate that is not trusted, or does not speak HTTPS. "
                "For a private authority, name its file in REQUESTS_CA_BUNDLE."
            ) from None
        except (requests.ReadTimeout, urllib3.exceptions.ReadTimeoutError, TimeoutError):
            raise self._too_slow() from None
        except requests.ConnectionError:
            raise _TemporaryFailure(
                f"{self.name} cannot be reached. Check the address, and that the server is up."
            ) from None
        except urllib3.exceptions.HTTPError:
            raise _TemporaryFailure(f"{self.name} broke off its reply. Try again, and see the server's log.") from None
        except OSError as error:
            raise InputError(f"{self.name} cannot be asked: {error}") from None
        if response.status_code not in _SUCCESS_STATUSES:
            raise self._refusal(response, bytes(body))
        if not re.match(rb"\s*[{\[]", body):  # JSON would begin with a brace or a bracket.
            kind = "it is empty"
            if body:
                kind = response.headers.get("Content-Type", "no stated type").partition(";")[0]
            raise InputError(
                f"{self.name} answered with something other than JSON ({kind}), as a login page or another program "
                "would. Check the address."
            )
        return bytes(body)

    def _too_slow(self) -> InputError:
        return InputError(
            f"{self.name} is too slow: the query timed out (traffic.timeout is {format_duration(self.timeout)}). "
            "Allow longer, or narrow traffic.query."
        )

    def _refusal(self, response: requests.Response, body: bytes) -> InputError:
        """The error for a reply whose status is no success."""
        code = response.status_code
        document, reason = _stated_reason(response, body)
        if code in _REDIRECT_STATUSES:
            # The target may hold a login before its host, or a token after its path.
            target = re.sub(r"(?<=//).*@|[?#;].*", "", response.headers.get("Location", "nowhere"))
            return InputError(
                f"{self.name} redirects to {target}, and netanom follows no redirect, since credentials are for one "
                "address. If the server is there, set traffic.prometheus to that."
            )
        if "no org id" in reason:
            return InputError(f"{self.name} wants a tenant (HTTP {code}: {reason}). Set {_TENANT}.")
        if code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            cause = "refused the credentials" if self._secrets else "wants credentials"
            return InputError(f"{self.name} {cause} (HTTP {code}: {reason}). Set {_TOKEN}, or {_USER} and {_PASSWORD}.")
        if code == HTTPStatus.NOT_FOUND:
            return InputError(f"{self.name} has no query API (HTTP 404). Check the address, and any path after it.")
        if document.get("errorType") == "timeout":
            return self._too_slow()
        if "too many samples" in reason:
            return TooManySamples(f"{self.name} will not load so many samples at once. Narrow traffic.query.")
        message = f"{self.name} returned an error (HTTP {code}): {reason}"
        if code not in _TEMPORARY_STATUSES:
            return InputError(message)
        try:
            wait = urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
        except urllib3.exceptions.InvalidHeader:
            wait = 0
        if wait:
            message += f". It asks to be tried again in {wait:.0f} s."
        failure = _TemporaryFailure(message)
        failure.retry_after = wait
        return failure


def _stated_reason(response: requests.Response, body: bytes) -> tuple[dict[str, Any], str]:
    """The JSON of an error's reply, which is empty if there is none, and the reason that the reply gives."""
    try:
        document = json.loads(body)
        return document, str(document["error"])
    except (ValueError, TypeError, KeyError, RecursionError):
        # Proxies and Mimir explain in plain text. A page of HTML says no more than the status.
        text = " ".join(body[:_ERROR_BYTES].decode(errors="replace").split())
        if not text or text.startswith("<"):
            return {}, response.reason
        return {}, text


def _parse_metrics(body: bytes, name: str) -> list[str]:
    """The names of metrics in a reply of the server called `name`."""
    try:
        return [metric for metric in json.loads(body)["data"] if re.fullmatch(r"[\w:]+", metric)]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{name} does not list its metrics. Name one metric in traffic.query.") from None


def _header_value(variable: str) -> str:
    """An environment variable that goes into a header."""
    value = os.environ.get(variable, "").strip().removeprefix("Bearer ")
    if not re.fullmatch(r"[!-~]*", value):
        raise InputError(f"{variable} holds a space or a character that is not ASCII. Copy it again.")
    return value
