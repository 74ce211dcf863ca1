"""The `network` capability: none, all of it, or a list of hosts. Decided from names alone."""

import ipaddress
import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple, Self

from agentd.errors import AgentdError

Network = bool | tuple[str, ...]  # a list is as `normal_hosts` gives it
Address = IPv4Address | IPv6Address

_HOST_AND_PORT = re.compile(r"(\[[^\]]*\]|[^:]*)(?::(\d{1,5}))?")
_NAME = re.compile(r"([a-z0-9_-]+\.)*[a-z_][a-z0-9_-]*")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class Endpoint(NamedTuple):
    """In an entry of a list, the host may begin with `*.`, and no port means any."""

    host: str
    port: int | None

    @classmethod
    def parse(cls, written: str) -> Self:
        """From HOST or HOST:PORT in any spelling, or a ValueError."""
        found = _HOST_AND_PORT.fullmatch(written)
        host, port = (found[1], found[2]) if found else (written, None)
        if port and not 0 < int(port) < 65536:
            raise ValueError(written)
        return cls(_normal(host), int(port) if port else None)

    def covers(self, other: Self) -> bool:
        is_above = self.host.startswith("*.") and other.host.endswith(self.host[1:])
        return (is_above or self.host == other.host) and self.port in (None, other.port)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host


def _normal(host: str) -> str:
    with suppress(ValueError):
        return str(ipaddress.ip_address(host.removeprefix("[").removesuffix("]")))
    name = host.removesuffix(".").lower().encode("idna").decode()
    if not _NAME.fullmatch(name.removeprefix("*.")):
        raise ValueError(host)
    return name


def normal_hosts(written: Iterable[str]) -> tuple[str, ...]:
    """A list, from the way that users and models write it, or a ValueError."""
    entries = [part.strip() for entry in written for part in entry.split(",")]
    return tuple(dict.fromkeys(map(_normal_entry, entries)))


def _normal_entry(written: str) -> str:
    try:
        return str(Endpoint.parse(written))
    except ValueError:
        raise ValueError(
            f'"{written}" is no host. Write it like docs.example.com, "*.example.org" or'
            " 10.0.0.5:8080, with no scheme or path."
        ) from None


def hosts_from_option(written: Iterable[str]) -> tuple[str, ...]:
    try:
        return normal_hosts(written)
    except ValueError as error:
        raise AgentdError(f"--allow-host: {error}") from None


def is_listed(network: Network, endpoint: Endpoint) -> bool:
    hosts = network if isinstance(network, tuple) else ()
    return any(Endpoint.parse(entry).covers(endpoint) for entry in hosts)


def may_reach(network: Network, endpoint: Endpoint) -> bool:
    return network is True or is_listed(network, endpoint)


def network_excess(parent: Network, wanted: Network, *, has_commands: bool) -> list[str]:
    """What a child asks for beyond its parent's network."""
    if isinstance(wanted, bool):
        return ["the whole network"] if wanted and parent is not True else []
    if parent is True:  # it reaches private addresses only through its commands
        beyond = [] if has_commands else [entry for entry in wanted if _is_private(entry)]
    else:
        beyond = [entry for entry in wanted if not is_listed(parent, Endpoint.parse(entry))]
    return [f'the network host "{entry}"' for entry in beyond]


def _is_private(entry: str) -> bool:
    with suppress(ValueError):
        return not is_public(ipaddress.ip_address(Endpoint.parse(entry).host))
    return False


def with_hosts(network: Network, hosts: tuple[str, ...]) -> Network:
    if network is True or not hosts:
        return network
    return tuple(dict.fromkeys([*(network or ()), *hosts]))


def describe_network(network: Network) -> str:
    if isinstance(network, tuple) and network:
        return f"only {', '.join(network)}"
    return "yes" if network else "no"


def is_public(address: Address) -> bool:
    """False for private, loopback, link-local and other special addresses, however wrapped."""
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(inner)
        if address.is_site_local:
            return False
    return address.is_global and not address.is_multicast and not address.is_reserved
