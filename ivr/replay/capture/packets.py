"""The IP packets in a pcap or pcapng file, one at a time."""

import gzip
import struct
import zlib
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import Any, NamedTuple

import dpkt
from dpkt import pcapng

from ivr.replay.capture.skipped import Skip, Skipped

MAX_RECORD_BYTES = 1 << 24

_SECTION = pcapng.PCAPNG_BT_SHB.to_bytes(4)
_MAGICS = {_SECTION, *(magic.to_bytes(4) for magic in dpkt.pcap.MAGIC_TO_PKT_HDR)}
_ENDINGS = (".pcap", ".pcapng", ".cap")
_BLOCKS = {
    ">": (pcapng.InterfaceDescriptionBlock, pcapng.EnhancedPacketBlock),
    "<": (pcapng.InterfaceDescriptionBlockLE, pcapng.EnhancedPacketBlockLE),
}
# dpkt lets the errors of its own indexing through when a header is damaged.
_UNREADABLE = (dpkt.Error, struct.error, ValueError, LookupError, AttributeError, RecursionError)


def _raw_ip(data: bytes) -> Any:
    return dpkt.ip6.IP6(data) if data[0] >> 4 == 6 else dpkt.ip.IP(data)


def _cooked(header: Any) -> Any:
    """dpkt leaves a VLAN tag in place after a Linux cooked header."""
    if header.ethtype == dpkt.ethernet.ETH_TYPE_8021Q:
        return dpkt.ethernet.Ethernet(bytes(12) + header.ethtype.to_bytes(2) + bytes(header.data)).data
    return header.data


_LINKS: dict[int, Callable[[bytes], Any]] = {
    dpkt.pcap.DLT_EN10MB: lambda data: dpkt.ethernet.Ethernet(data).data,
    dpkt.pcap.DLT_LINUX_SLL: lambda data: _cooked(dpkt.sll.SLL(data)),
    dpkt.pcap.DLT_LINUX_SLL2: lambda data: _cooked(dpkt.sll2.SLL2(data)),
    **dict.fromkeys((0, 108), lambda data: dpkt.loopback.Loopback(data).data),
    **dict.fromkeys((12, 101, 228, 229), _raw_ip),
}
"""By the link types of files, some of which differ from the system's own numbers that dpkt names."""


class _Interface(NamedTuple):
    link: int
    tick_s: float
    offset_s: int


class _Records:
    """A file that gives a whole record or nothing, so that a damaged length cannot fill the memory."""

    def __init__(self, file: BufferedIOBase) -> None:
        self._file = file

    def read(self, size: int) -> bytes:
        if not 0 <= size <= MAX_RECORD_BYTES or 0 < len(data := self._file.read(size)) < size:
            raise EOFError
        return data


def _open(path: Path) -> BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def is_capture(path: Path) -> bool:
    """By its name or by how it begins, since tcpdump numbers its files after the ending."""
    if not path.is_file():
        return False
    try:
        with _open(path) as file:
            return path.suffix.lower() in _ENDINGS or file.read(4) in _MAGICS
    except OSError, EOFError, zlib.error:
        return False


def ip_packets(path: Path, skipped: Skipped) -> Iterator[tuple[float, Any]]:
    """Each packet's time, and the packet as dpkt's `IP` or `IP6`."""
    for time_s, link, data in _frames(path, skipped):
        if link not in _LINKS:
            skipped[Skip.LINK] += 1
            continue
        try:
            packet = _LINKS[link](data)
        except _UNREADABLE:
            skipped[Skip.DAMAGED] += 1
            continue
        if isinstance(packet, dpkt.ip.IP | dpkt.ip6.IP6):
            yield time_s, packet


def _frames(path: Path, skipped: Skipped) -> Iterator[tuple[float, int, bytes]]:
    with _open(path) as file:
        try:
            is_pcapng = file.read(4) == _SECTION
            file.seek(0)
            if is_pcapng:
                yield from _pcapng_frames(_Records(file))
            else:
                reader = dpkt.pcap.Reader(_Records(file))
                yield from ((float(time_s), reader.datalink() & 0xFFFF, data) for time_s, data in reader)
        except (*_UNREADABLE, EOFError, gzip.BadGzipFile, zlib.error):
            skipped[Skip.CUT_FILE] += 1


def _pcapng_frames(file: _Records) -> Iterator[tuple[float, int, bytes]]:
    """dpkt's own reader would give every packet the link type and the clock of the first interface."""
    order = "<"
    interfaces: list[_Interface] = []
    while start := file.read(12):
        if start.startswith(_SECTION):
            order, interfaces = ">" if int.from_bytes(start[8:]) == pcapng.BYTE_ORDER_MAGIC else "<", []
        kind, length = struct.unpack_from(f"{order}II", start)
        block = start + file.read(length - len(start))
        description, enhanced = _BLOCKS[order]
        if kind == pcapng.PCAPNG_BT_IDB:
            interfaces.append(_interface(description(block), order))
        elif kind == pcapng.PCAPNG_BT_EPB:
            packet = enhanced(block)
            link, tick_s, offset_s = interfaces[packet.iface_id]
            yield offset_s + tick_s * (packet.ts_high << 32 | packet.ts_low), link, packet.pkt_data


def _interface(description: Any, order: str) -> _Interface:
    options = {option.code: option.data for option in description.opts}
    (resolution,) = options.get(pcapng.PCAPNG_OPT_IF_TSRESOL, b"\x06")
    (offset_s,) = struct.unpack(f"{order}q", options.get(pcapng.PCAPNG_OPT_IF_TSOFFSET, bytes(8)))
    return _Interface(description.linktype, (2.0 if resolution & 0x80 else 10.0) ** -(resolution & 0x7F), offset_s)
