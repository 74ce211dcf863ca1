"""The way to a host. Its name is resolved once, and only the addresses checked then are used."""

import asyncio
import ipaddress
import socket
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from yarl import URL

from agentd.actors.network import Endpoint, Network, is_listed, is_public, may_reach
from agentd.errors import ToolError

_MOST_REFUSALS = 10  # that one call reports


class Refusal(ToolError):
    """The actor may not go there."""


class Route(NamedTuple):
    addresses: list[str]
    proxy: URL | None = None  # the machine's own, which then resolves the name for itself


@dataclass
class Gate:
    """Decides about the connections of one call, and remembers those that it refused."""

    network: Network
    notices: list[str]  # for the user
    refusals: list[str] = field(default_factory=list)  # for the model

    async def route(self, url: URL) -> Route:
        """Raises a Refusal, or an OSError if the name cannot be resolved."""
        endpoint = endpoint_of(url)
        # This comes first, since even looking up a name would tell it to somebody outside.
        if not may_reach(self.network, endpoint):
            raise self._refusal(endpoint, "it is not on the network list", str(endpoint))
        proxy = _machines_proxy(url.scheme, endpoint)
        try:
            found = await asyncio.get_running_loop().getaddrinfo(*endpoint, type=socket.SOCK_STREAM)
        except socket.gaierror:
            if proxy:  # behind one, a machine often cannot resolve outside names
                return Route([], proxy)
            raise
        addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
        if not (allowed := [a for a in addresses if self._allows(a, endpoint.port)]):
            entry = Endpoint(addresses[0], endpoint.port)
            raise self._refusal(endpoint, f"{entry.host} is a private address", str(entry))
        return Route(allowed, None if ipaddress.ip_address(allowed[0]).is_loopback else proxy)

    def _allows(self, address: str, port: int | None) -> bool:
        parsed = ipaddress.ip_address(address)
        return is_public(parsed) or is_listed(self.network, Endpoint(str(parsed), port))

    def _refusal(self, endpoint: Endpoint, reason: str, entry: str) -> Refusal:
        if self.network is True:
            fix = f"Only a network list with {entry} would allow it."
        else:
            fix = f"The user can allow it with --allow-host {entry}"
        text = f"The connection to {endpoint} was refused, since {reason}. {fix}"
        if text not in self.refusals and len(self.refusals) < _MOST_REFUSALS:
            self.refusals.append(text)
            self.notices.append(text)
        return Refusal(text)


def web_address(written: str, base: URL | None = None) -> URL:
    try:
        url = base.join(URL(written)) if base else URL(written)
        if url.scheme in ("http", "https") and "*" not in endpoint_of(url).host:
            return url
    except ValueError:
        pass
    raise ToolError(f"{written[:200]} is not an http or https address.")


def endpoint_of(url: URL) -> Endpoint:
    return Endpoint.parse(f"{url.host_subcomponent or ''}:{url.port}")


def _machines_proxy(scheme: str, endpoint: Endpoint) -> URL | None:
    """As HTTPS_PROXY, HTTP_PROXY and NO_PROXY say."""
    proxy = getproxies_environment().get(scheme)
    if not proxy or proxy_bypass_environment(str(endpoint)):
        return None
    return URL(proxy if "://" in proxy else f"http://{proxy}")
