"""Text files as text. The encoding is UTF-8 unless the user states another."""

from .errors import undecodable
from .raw import PathLike


def decode(data: bytes, encoding: str | None, path: PathLike) -> str:
    try:
        return data.decode(encoding or "utf-8").removeprefix("\N{BYTE ORDER MARK}")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise undecodable(f"{path}, line {line}", encoding, error.reason) from None


def read_bytes(path: PathLike) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def read_text(path: PathLike, encoding: str | None) -> str:
    """With "\\n" for every kind of line end."""
    text = decode(read_bytes(path), encoding, path)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
