"""HTTP requests, with each way that they fail put into words."""

from __future__ import annotations

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote, urlsplit

import msgspec

from workbench.downloads.sites import Site
from workbench.errors import BadInput, WorkbenchError
from workbench.text import size

if TYPE_CHECKING:
    import requests

T = TypeVar("T")

MOST_REPLY_BYTES = 16_000_000
"""For a list of files or releases."""
_TIMEOUTS = (10, 20)
"""Seconds to connect, and to wait for the next bytes."""
_CHUNK_BYTES = 256 << 10


class Unreachable(WorkbenchError):
    """The server could not be reached, or the link dropped. Trying again may help."""


class Denied(BadInput):
    """The server has no such thing, or will not give it out. Callers that know what was asked say more."""

    def __init__(self, url: str, status: int, code: str) -> None:
        super().__init__(
            f"{_host(url)} refused {urlsplit(url).path} (HTTP {status})",
            "If a proxy or a mirror is in use, check that it allows this address.",
        )
        self.status = status
        self.code = code
        """The hub's name for the reason, such as "GatedRepo"."""


@contextmanager
def request(site: Site, url: str, span: range | None = None, method: str = "GET") -> Iterator[requests.Response]:
    """Ask for `url`, or for the bytes in `span`. A HEAD request follows no redirect."""
    import requests

    if site.offline:
        raise Unreachable("HF_HUB_OFFLINE is set, and this is not in the cache", "Unset it to download.")
    headers = {"Accept-Encoding": "identity", "User-Agent": "hexagon-workbench"}
    if span:
        headers["Range"] = f"bytes={span.start}-{span.stop - 1}"
    # requests drops this header when it is redirected to another host or port.
    if site.token and url.startswith(f"{site.url}/"):
        if not (site.token.isascii() and site.token.isprintable()):
            raise BadInput(f"{site.token_variable} holds characters that no token has", "Copy the token again.")
        headers["Authorization"] = f"Bearer {site.token}"
    try:
        with requests.Session() as session:
            options: dict[str, Any] = {"stream": True, "timeout": _TIMEOUTS, "allow_redirects": method == "GET"}
            with _from_folder(site, url) or session.request(method, url, headers=headers, **options) as response:
                _check_status(site, response)
                yield response
    except requests.RequestException as error:
        raise _failure(site, url, error) from error


def chunks(site: Site, url: str, span: range) -> Iterator[bytes]:
    """Yield exactly the bytes in `span`, even from a server that ignores ranges."""
    with request(site, url, span) as response:
        position = span.start if response.status_code == 206 else 0
        for chunk in response.iter_content(_CHUNK_BYTES):
            if wanted := chunk[max(0, span.start - position) : span.stop - position]:
                yield wanted
            position += len(chunk)
            if position >= span.stop:
                return
    raise _dropped(url)


def read(site: Site, url: str) -> tuple[bytes, str | None]:
    """Return a small reply, and the address of its next page if it has one."""
    body = bytearray()
    with request(site, url) as response:
        for chunk in response.iter_content(_CHUNK_BYTES):
            body += chunk
            if len(body) > MOST_REPLY_BYTES:
                raise WorkbenchError(f"{_host(url)} sent a list of over {size(MOST_REPLY_BYTES)}", "That is the limit.")
        return bytes(body), response.links.get("next", {}).get("url")


def read_json(site: Site, url: str, kind: type[T]) -> tuple[T, str | None]:
    body, next_page = read(site, url)
    try:
        return msgspec.json.decode(body, type=kind), next_page
    except (ValueError, RecursionError) as error:
        remedy = f"A proxy or a Wi-Fi sign-in page may be answering in its place. If {site.variable} is set, check it."
        raise Unreachable(f"{_host(url)} gave an answer that Workbench cannot read", remedy) from error


def _from_folder(site: Site, url: str) -> requests.Response | None:
    import requests

    if not site.files:
        return None
    path = site.files / unquote(urlsplit(url).path).lstrip("/")
    response = requests.Response()
    response.url = url
    response.status_code, response.raw = (200, path.open("rb")) if path.is_file() else (404, io.BytesIO())
    return response


def _check_status(site: Site, response: requests.Response) -> None:
    status, headers, host = response.status_code, response.headers, _host(response.url)
    if status == 429 or (status == 403 and headers.get("X-RateLimit-Remaining") == "0"):
        reset = headers.get("X-RateLimit-Reset", "")
        is_time = reset.isdecimal() and len(reset) == 10
        when = f"after {time.strftime('%H:%M', time.localtime(int(reset)))}" if is_time else "later"
        more = "" if site.token else f", or set {site.token_variable} for a higher limit"
        raise WorkbenchError(f"The rate limit of {host} is used up for this address", f"Try again {when}{more}.")
    if status == 407:
        raise _proxy_failure(response.url)
    if status >= 500:
        raise Unreachable(f"{host} has a fault of its own (HTTP {status})", "Try again later.")
    if status >= 400:
        raise Denied(response.url, status, headers.get("X-Error-Code", ""))


def _failure(site: Site, url: str, error: requests.RequestException) -> WorkbenchError:
    """The error's own text is left out: it can quote a signed address or a proxy's password."""
    from requests import exceptions

    url = (error.request and error.request.url) or url
    match error:
        case exceptions.ProxyError() | exceptions.InvalidProxyURL():
            return _proxy_failure(url)
        case exceptions.SSLError():
            remedy = "If your network inspects TLS, set REQUESTS_CA_BUNDLE to its certificate file."
            return Unreachable(f"No secure connection could be made to {_host(url)}", remedy)
        case exceptions.MissingSchema() | exceptions.InvalidSchema() | exceptions.InvalidURL():
            remedy = f"{site.variable} and HTTPS_PROXY, if they are set, must start with https:// or http://."
            return BadInput("A server's address cannot be used", remedy)
        case exceptions.ChunkedEncodingError():
            return _dropped(url)
    return Unreachable(
        f"Cannot reach {_host(url)}",
        f"Check this computer's network. Behind a proxy, set HTTPS_PROXY; for a mirror, {site.variable}. "
        "A download resumes where it stopped.",
    )


def _proxy_failure(url: str) -> Unreachable:
    remedy = "Check its address, user and password in HTTPS_PROXY or HTTP_PROXY, or add the host to NO_PROXY."
    return Unreachable(f"The proxy did not connect to {_host(url)}", remedy)


def _dropped(url: str) -> Unreachable:
    return Unreachable(f"The connection to {_host(url)} keeps dropping", "Try again. It resumes where it stopped.")


def _host(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]
