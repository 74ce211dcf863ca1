"""What a network list allows, as pure functions. Nothing here opens a connection."""

from ipaddress import ip_address

import pytest

from agentd.actors.capabilities import Capabilities, RequestedCapabilities, narrow
from agentd.actors.network import Endpoint, is_listed, is_public, normal_hosts


def test_hosts_are_read_in_any_spelling():
    written = [" Docs.Example.COM. , *.example.org:443", "bücher.example", "::1", "[0::1]:80"]
    normal = ("docs.example.com", "*.example.org:443", "xn--bcher-kva.example", "[::1]", "[::1]:80")
    assert normal_hosts(written) == normal


@pytest.mark.parametrize(
    "written",
    [
        "",
        "*",
        "https://example.com",
        "example.com/a",
        "a*.example",
        "a.example:0",
        "10.0.0.0/8",
        "*.0.0.1",
        "127.1",
        "a b",
    ],
)
def test_what_is_no_host_is_refused(written):
    with pytest.raises(ValueError, match="is no host"):
        normal_hosts([written])


@pytest.mark.parametrize(
    ("endpoint", "listed"),
    [
        ("example.com:22", True),
        ("a.example.com:443", False),
        ("a.b.example.org:443", True),
        ("example.org:443", False),
        ("badexample.org:443", False),
        ("a.example.org:80", False),
    ],
)
def test_an_entry_covers_only_its_own_hosts_and_ports(endpoint, listed):
    assert is_listed(("example.com", "*.example.org:443"), Endpoint.parse(endpoint)) == listed


@pytest.mark.parametrize(
    ("parent", "tools", "child", "allowed"),
    [
        (("*.example.org",), (), ("a.example.org:443", "*.b.example.org"), True),
        (("a.example.org",), (), ("*.example.org",), False),
        (("example.org:443",), (), ("example.org",), False),
        (("example.org",), (), True, False),
        (False, (), ("example.org",), False),
        (True, ("fetch",), ("example.org",), True),
        (True, ("fetch",), ("10.0.0.5",), False),
        (True, ("bash",), ("10.0.0.5",), True),
    ],
)
def test_a_childs_network_is_part_of_its_parents(parent, tools, child, allowed):
    above, wanted = Capabilities(tools, network=parent), RequestedCapabilities(network=child)
    if allowed:
        assert narrow(above, wanted).network == child
    else:
        with pytest.raises(ValueError, match="network"):
            narrow(above, wanted)


def test_only_public_addresses_are_public():
    private = "127.0.0.2 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 0.0.0.0 224.0.0.1"
    private += (
        " :: ::1 fe80::1 fd00::1 fec0::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::"
    )
    public = ["11.0.0.1", "2a00::1", "::ffff:11.0.0.1", "64:ff9b::11.0.0.1"]
    assert [a for a in [*private.split(), *public] if is_public(ip_address(a))] == public
