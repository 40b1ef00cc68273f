"""A second account of .vor files, with Arrow's LZ4, to hold the engine's against."""

import io
import struct

import pyarrow as pa

COLUMNS = [
    ("frame_ms", "ms"),
    ("memory_mb", "MB"),
    ("io_ms", "ms"),
    ("io_MB", "MB"),
    ("gpu_util", "%"),
    ("pcie", "MB/s"),
    ("gpu_power", "W"),
    ("gpu_mem", "MB"),
    ("gpu_temp", "°C"),
    ("gpu_clock", "MHz"),
]


def _text(text):
    return struct.pack("<H", len(text.encode())) + text.encode()


def _sized(data):
    return struct.pack("<I", len(data)) + data


def _packed(data):
    return struct.pack("<I", len(data)) + pa.compress(data, "lz4_raw", asbytes=True)


def _unpacked(block):
    return pa.decompress(block[4:], *struct.unpack_from("<I", block), "lz4_raw", asbytes=True)


def _number(number):
    return bytes([number]) if number < 251 else b"\xfd" + struct.pack("<Q", number)


def _bytes(data):
    return _number(len(data)) + data


def header(columns=COLUMNS, version=2):
    texts = b"".join(_text(name) + _text(unit) for name, unit in columns)
    return b"VOR1" + struct.pack("<HBH", version, 1, len(columns)) + texts


def declaration(id, name, unit=""):
    return _sized(_packed(struct.pack("<BH", 1, id) + _text(name) + _text(unit)))


def frame(system, user=None, flame=b"", columns=COLUMNS):
    """`system` is by name, and `user` by id."""
    body = b"\0" + b"".join(struct.pack("<d", system.get(name, 0)) for name, _ in columns)
    body += struct.pack("<H", len(user or {}))
    body += b"".join(struct.pack("<Hd", *item) for item in (user or {}).items())
    return _sized(_packed(body + _sized(flame)))


def flame(index, threads):
    """As vor's: `threads` are unnamed, each a list of (name, start, end, children)."""
    ids = {}

    def stream(scopes):
        data = b""
        for name, start, end, children in scopes:
            id, inner = ids.setdefault(name, len(ids) + 1), stream(children)
            data += struct.pack("<cIqBQ", b"(", id, start, 0, len(inner)) + inner
            data += struct.pack("<cq", b")", end)
        return data

    def times(lists):
        return _number(2 * min(s[0][1] for s in lists)) + _number(2 * max(s[-1][2] for s in lists))

    body = _number(len(threads))
    for since, scopes in enumerate(threads):
        body += b"\1" + _number(2 * since) + b"\0" + _bytes(stream(scopes))
        body += b"\0\0" + times([scopes])
    names = _number(len(ids)) + b"".join(
        b"\1" + _number(id) + b"\0" + _bytes(name.encode()) + b"\0\0" for name, id in ids.items()
    )
    meta, packed = _number(index) + times(threads) + b"\0\0", _packed(body)
    return b"PFD4" + _sized(meta) + struct.pack("<IB", len(packed), 1) + packed + _sized(names)


class _Input(io.BytesIO):
    def fixed(self, code):
        return struct.unpack("<" + code, self.read(struct.calcsize(code)))[0]

    def number(self):
        first = self.fixed("B")
        return first if first < 251 else self.fixed("HIQ"[first - 251])

    def part(self):
        return self.read(self.fixed("I"))

    def bytes(self):
        return self.read(self.number())

    def at_end(self):
        return self.tell() == len(self.getvalue())


def records(data):
    """The plain bytes of each, in a file with the usual columns."""
    file = _Input(data[len(header()) :])
    return [_unpacked(block) for block in iter(lambda: b"" if file.at_end() else file.part(), b"")]


def _scopes(stream, names, parent=""):
    while not stream.at_end():
        assert stream.read(1) == b"("
        path, start = parent + names[stream.fixed("I")], stream.fixed("q")
        stream.read(stream.fixed("B"))
        children = list(_scopes(_Input(stream.read(stream.fixed("Q"))), names, path + "/"))
        assert stream.read(1) == b")"
        end = stream.fixed("q")
        assert all(start <= first <= last <= end for _, first, last in children)
        yield path, start, end
        yield from children


def read_flame(data):
    """Each thread's name and its scopes, as (path, start, end). Checks every redundant field."""
    file = _Input(data)
    assert file.read(4) == b"PFD4"
    meta = _Input(file.part())
    size, codec = file.fixed("I"), file.fixed("B")
    body = _Input(_unpacked(file.read(size)) if codec else file.read(size))
    details, names = _Input(file.part()), {}
    for _ in range(details.number()):
        assert details.read(1) == b"\1"
        id = details.number()
        assert details.read(1) == b"\0"
        names[id] = details.bytes().decode()
        assert details.read(2) == b"\0\0"

    threads, total = [], 0
    for _ in range(body.number()):
        assert body.read(1) == b"\1"
        _, name, stream = body.number(), body.bytes().decode(), body.bytes()
        scopes = list(_scopes(_Input(stream), names))
        depth = max(path.count("/") for path, _, _ in scopes) + 1
        expected = [len(scopes), depth, 2 * scopes[0][1], 2 * max(end for _, _, end in scopes)]
        assert [body.number() for _ in expected] == expected
        threads.append((name, scopes))
        total += len(stream)
    times = [time for _, scopes in threads for scope in scopes for time in scope[1:]]
    meta.number()
    expected = [2 * min(times), 2 * max(times), total, len(times) // 2]
    assert [meta.number() for _ in expected] == expected
    assert all(part.at_end() for part in (file, meta, body, details))
    return threads


def flame_paths(data):
    """Each thread's paths; None for a frame without a flame."""
    return data and [[path for path, _, _ in scopes] for _, scopes in read_flame(data)]
