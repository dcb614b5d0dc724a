"""Finding NASA's C-MAPSS files: in a folder, in a zip, or by downloading them once."""

import hashlib
import io
import os
import tempfile
import zipfile
import zlib
from pathlib import Path

import pooch

from lightning_rul.common.files import atomic
from lightning_rul.errors import UserError, require

ADDRESSES = (
    "https://phm-datasets.s3.amazonaws.com/NASA/6.+Turbofan+Engine+Degradation+Simulation+Data+Set.zip",
    "https://data.nasa.gov/docs/legacy/CMAPSSData.zip",
)
# The members are checked and not the archive, so any packaging of the same files passes.
SHA256 = {
    "RUL_FD001.txt": "a19c8ec94931949d0485bdc35118206e9c81c4547b422efb9cf86f4ceddbceca",
    "RUL_FD002.txt": "c851dd96a6ea6998d3c4a8f834d3c8013aa90e93a6ed950dc826ad0655b2906b",
    "RUL_FD003.txt": "df1e0566306b174a2de41c67a3e7a51877889598b78643fc3e5685259091b7cb",
    "RUL_FD004.txt": "196b836b85a95ac7fdbbf29c5fdf1657382eafa445644d114ffaaf50dc2975e1",
    "test_FD001.txt": "3cda7109ce17bafb5443f2ac926cfcf88154b941b8c4cf95eb55d1ddd6f52851",
    "test_FD002.txt": "de7b5bf7e998a985c378488480528b7c02cff1406a46740def362dda8d9b4e02",
    "test_FD003.txt": "299babd63c8d987cef079c4a425429f33b3a34797d803bbe2ad48c29dbd0d790",
    "test_FD004.txt": "1dc675fff0624bac10786927c6715b37d1297657137400d2b1a3138d777a3ba5",
    "train_FD001.txt": "963b5e22825b34d8b21c69e1aeb4af3e647050eb672ee8834ba4b5d91d2de0f8",
    "train_FD002.txt": "dac6c4dbc4e7c1bdeb5747da3d313d05c395bb99801b44a002b26a2ba13d788f",
    "train_FD003.txt": "2abbe9968cc5e8eb091980f51b20f62bb4127336d3482cb52071d53bf23329e2",
    "train_FD004.txt": "27ef6160b6a1dcb2613a88de9c239f763b223f02cdc41dc5cdedc5dc189b6218",
}
TIMEOUT = (3, 20)  # seconds to connect, and between two parts of the reply
LOCAL_COPY = (
    "Give a folder of NASA's text files, or NASA's zip, with --data.root or LIGHTNING_RUL_DATA."
)


def locate(root: str | Path | None) -> Path:
    """`root`, else LIGHTNING_RUL_DATA, else the user's cache folder, filled on first use."""
    if given := root or os.environ.get("LIGHTNING_RUL_DATA"):
        path = Path(given).expanduser()
        require(path.exists(), f"{path} does not exist. {LOCAL_COPY}")
        return path
    cache = Path(pooch.os_cache("lightning-rul"))
    if not all((cache / name).is_file() for name in SHA256):
        download(cache)
    return cache


def read_file(root: Path, name: str) -> bytes:
    """The file `name` from the folder or zip `root`, or from a zip in that folder."""
    if (root / name).is_file():
        return (root / name).read_bytes()
    for archive in sorted(root.glob("*.zip")) if root.is_dir() else [root]:
        try:
            if members := unpack(archive.read_bytes(), {name}):
                return members[name]
        except (zipfile.BadZipFile, zlib.error) as error:
            raise UserError(f"{archive} is not a whole zip file. {LOCAL_COPY}") from error
    raise UserError(f"{root} has no {name}. {LOCAL_COPY}")


def unpack(archive: bytes, names: set[str]) -> dict[str, bytes]:
    """Those of `names` that lie in `archive`, or in a zip inside it."""
    found: dict[str, bytes] = {}
    with zipfile.ZipFile(io.BytesIO(archive)) as members:
        for member in map(Path, members.namelist()):
            if member.name in names:
                found[member.name] = members.read(member.as_posix())
            elif member.name == "CMAPSSData.zip":
                found |= unpack(members.read(member.as_posix()), names)
    return found


def download(cache: Path) -> None:
    """Fill `cache` from the first address that gives the right files. Nothing unchecked is kept."""
    failures = []
    for address in ADDRESSES:
        try:
            with tempfile.TemporaryDirectory() as scratch:
                archive = Path(scratch, "download.zip")
                pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT)(address, str(archive), None)
                files = unpack(archive.read_bytes(), set(SHA256))
        except (OSError, zipfile.BadZipFile, zlib.error) as error:
            failures.append(f"  {address}: {type(error).__name__}")
            continue
        if {name: hashlib.sha256(content).hexdigest() for name, content in files.items()} == SHA256:
            for name, content in files.items():
                with atomic(cache / name) as draft:
                    draft.write_bytes(content)
            return
        failures.append(f"  {address}: the files are not NASA's")
    advice = [LOCAL_COPY, "Or try --config demo.yaml: it needs no data."]
    raise UserError("\n".join(["C-MAPSS could not be downloaded:", *failures, *advice]))
