"""Requests to one Prometheus server. Credentials come from the environment, and go to that address alone."""

import base64
import json
import os
import re
import time
from urllib.parse import urlsplit

import requests
import urllib3

from netanom.core.errors import InputError
from netanom.core.units import format_duration
from netanom.ingest.prometheus.reply import Reply, parse_reply

MAX_REPLY_BYTES = 2**30
PAUSES = (0.3, 1.5)
"""Seconds before the second and the third attempt, where a failure may pass."""

_TOKEN, _USER, _PASSWORD = (f"NETANOM_PROMETHEUS_{word}" for word in ("TOKEN", "USER", "PASSWORD"))


class TooManySamples(InputError):
    """The server would load more samples than it allows one query."""


class _Passing(InputError):
    """A failure that another attempt may not meet."""


class Client:
    """Asks the server at `address`, and waits `timeout` seconds for each reply. Threads may share it."""

    def __init__(self, address: str, timeout: float) -> None:
        self.address, self.timeout, self.name = address, timeout, f"Prometheus at {address}"
        self._session = requests.Session()
        self._session.trust_env = False  # No proxy sees the credentials, and .netrc adds none.
        self._session.verify = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE") or True
        if urlsplit(address).hostname in ("localhost", "127.0.0.1", "::1"):
            self._session.headers["Accept-Encoding"] = "identity"  # Compressing takes longer than the query.
        token, user, password = (os.environ.get(name, "").strip("\r\n") for name in (_TOKEN, _USER, _PASSWORD))
        token = token.strip().removeprefix("Bearer ")
        login = base64.b64encode(os.fsencode(f"{user}:{password}")).decode() if user or password else ""
        if token and login:
            raise InputError(f"Both {_TOKEN} and a login are set. Unset the one that {self.name} does not take.")
        if not re.fullmatch(r"[!-~]*", token):
            raise InputError(f"{_TOKEN} holds a space or a character that is not ASCII. Copy the token again.")
        if token or login:
            self._session.headers["Authorization"] = f"Bearer {token}" if token else f"Basic {login}"
        self._secrets = [secret for secret in (login, token, password) if secret]

    def close(self) -> None:
        self._session.close()

    def ask(self, endpoint: str, **parameters: object) -> Reply:
        """The reply of /api/v1/`endpoint`. Any failure is an `InputError` that says which it was."""
        for pause in (*PAUSES, None):
            try:
                reply = self._attempt(endpoint, {**parameters, "timeout": f"{self.timeout:g}"})
                break
            except InputError as error:
                # A server's message may repeat what it was sent.
                failure = type(error)(self._without_secrets(str(error))[:1000])
            if pause is None or not isinstance(failure, _Passing):
                raise failure
            time.sleep(pause)
        reply.warnings = list(map(self._without_secrets, reply.warnings))
        return reply

    def _without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def _attempt(self, endpoint: str, parameters: dict[str, object]) -> Reply:
        deadline, body = time.monotonic() + self.timeout, bytearray()
        url, query = f"{self.address}/api/v1/{endpoint}", {key: str(value) for key, value in parameters.items()}
        waits = min(self.timeout, 5), self.timeout  # To connect, and for each read.
        try:
            with self._session.get(url, params=query, timeout=waits, allow_redirects=False, stream=True) as sent:
                while block := sent.raw.read1(2**20, decode_content=True):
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
            raise self._slow() from None
        except requests.ConnectionError:
            raise _Passing(f"{self.name} cannot be reached. Check the address, and that the server is up.") from None
        except urllib3.exceptions.HTTPError:
            raise _Passing(f"{self.name} broke off its reply. Try again, and see the server's log.") from None
        except OSError as error:
            raise InputError(f"{self.name} cannot be asked: {error}") from None
        if sent.status_code // 100 != 2:
            raise self._refusal(sent, bytes(body))
        if not re.match(rb"\s*[{\[]", body):
            kind = sent.headers.get("Content-Type", "no stated type").partition(";")[0] if body else "it is empty"
            raise InputError(
                f"{self.name} answered with something other than JSON ({kind}), as a login page or another program "
                "would. Check the address."
            )
        return parse_reply(bytes(body), self.name)

    def _slow(self) -> InputError:
        return InputError(
            f"{self.name} is too slow: the query timed out (traffic.timeout is {format_duration(self.timeout)}). "
            "Allow longer, or narrow traffic.query."
        )

    def _refusal(self, sent: requests.Response, body: bytes) -> InputError:
        code = sent.status_code
        try:
            document = json.loads(body)
            kind, reason = document.get("errorType"), str(document["error"])
        except (ValueError, AttributeError, KeyError, RecursionError):
            kind, reason = None, sent.reason
        if code // 100 == 3:
            target = sent.headers.get("Location", "").partition("?")[0]
            return InputError(
                f"{self.name} redirects to {target or 'nowhere'}, and netanom follows no redirect, since credentials "
                "are for one address. If the server is there, set traffic.prometheus to that."
            )
        if code in (401, 403):
            cause = "refused the credentials" if self._secrets else "wants credentials"
            return InputError(f"{self.name} {cause} (HTTP {code}). Set {_TOKEN}, or {_USER} and {_PASSWORD}.")
        if code == 404:
            return InputError(f"{self.name} has no query API (HTTP 404). Check the address, and any path after it.")
        if kind == "timeout":
            return self._slow()
        if "too many samples" in reason:
            return TooManySamples(f"{self.name} will not load so many samples at once. Narrow traffic.query.")
        error = _Passing if code in (429, 500, 502, 503, 504) else InputError
        return error(f"{self.name} returned an error (HTTP {code}): {reason}")
