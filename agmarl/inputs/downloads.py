"""Named downloads, each pinned by its address and checksum."""

import hashlib
import os
import urllib.request
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

from agmarl import files
from agmarl.errors import InputError

_TIMEOUT_SECONDS = 30
_CHUNK = 2**16


class File(NamedTuple):
    path: str  # below the download's address, and below its folder here
    size: int
    sha256: str


class Download(NamedTuple):
    summary: str
    terms: str
    address: str
    files: tuple[File, ...]


_ALIBABA = "https://raw.githubusercontent.com/alibaba/clusterdata/7a6c496e4f4b6ce6150be8f881cb051bf2abff42"
_ALIBABA_TERMS = "Alibaba offers this trace for research and study (github.com/alibaba/clusterdata)."

DOWNLOADS = {
    "alibaba-dlrm-2025": Download(
        summary="31 days of recommendation services: arrivals, lifetimes and applications",
        terms=f'{_ALIBABA_TERMS} Cite Yang et al., "GPU-Disaggregated Serving for Deep Learning '
        'Recommendation Models at Scale", NSDI 2025.',
        address=f"{_ALIBABA}/cluster-trace-gpu-v2025",
        files=(
            File(
                "disaggregated_DLRM_trace.csv",
                2_118_900,
                "fb17bc4b3f412d5280f70f04a1bdf2adfc4429d1e61237a5b106e86206414295",
            ),
        ),
    ),
    "alibaba-gpu-2023": Download(
        summary="a GPU cluster's node lists and five pod lists",
        terms=f'{_ALIBABA_TERMS} Cite Weng et al., "Beware of Fragmentation", USENIX ATC 2023.',
        address=f"{_ALIBABA}/cluster-trace-gpu-v2023/csv",
        files=(
            File(
                "openb_node_list_all_node.csv",
                52_287,
                "5a85c2af79c66a1efff8bbcbda430400aae56d8431370d738480967e1a9c6b15",
            ),
            File(
                "openb_node_list_gpu_node.csv",
                42_353,
                "2beca64b4d3dfa342036a34b56a495c6cef9225db836c81f541282cb1df320b5",
            ),
            File(
                "openb_pod_list_cpu250.csv",
                663_708,
                "134c21ff96d57533df8a37b67632972884fec9396e77cd0898ddc370cc8e607d",
            ),
            File(
                "openb_pod_list_default.csv",
                575_468,
                "1ee7ed79c27a3b0861cda8ddba86a004c6aba904caafa329a76ae93ca63834a8",
            ),
            File(
                "openb_pod_list_gpushare100.csv",
                561_220,
                "12dbc07d6a49bf8641e2275a2ff5bf7be74b5df7d148d531e135b140b95f9a3d",
            ),
            File(
                "openb_pod_list_gpuspec33.csv",
                587_467,
                "eca4f746db1e5b25864ad021b55ece3943e101a3ebd4574d09dcb95c46117652",
            ),
            File(
                "openb_pod_list_multigpu20.csv",
                271_530,
                "d9ec6f6c74fb980cc0b81239470c6353fceea077ea9abd610003b604c7cc2b01",
            ),
        ),
    ),
    "hint-model": Download(
        summary="the sentence encoder all-MiniLM-L6-v2 in ONNX, for placement hints",
        terms="Apache-2.0. The model is by Sentence Transformers (sentence-transformers/all-MiniLM-L6-v2), "
        "and its ONNX form by Xenova.",
        address="https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main",
        files=(
            File(
                "tokenizer.json",
                711_661,
                "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
            ),
            File(
                "onnx/model_quantized.onnx",
                22_972_370,
                "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
            ),
        ),
    ),
}


def lookup(name: str) -> Download:
    if name not in DOWNLOADS:
        raise InputError(f"there is no download {name!r}; use one of {', '.join(DOWNLOADS)}")
    return DOWNLOADS[name]


def default_folder(name: str) -> Path:
    return files.cache_dir() / "data" / name


def find_fetched(name: str, path: str | None = None) -> Path:
    """A file of a download (its first by default), from `$AGMARL_DATA/NAME` or else the cache."""
    path = path or lookup(name).files[0].path
    shared = os.environ.get("AGMARL_DATA")
    for folder in (Path(shared) / name, default_folder(name)) if shared else (default_folder(name),):
        if (folder / path).is_file():
            return (folder / path).absolute()
    raise InputError(f"{path} is not in {default_folder(name)}; run `agmarl data fetch {name}`")


def _is_whole(path: Path, file: File) -> bool:
    return path.is_file() and path.stat().st_size == file.size and files.sha256(path) == file.sha256


def _download(url: str, file: File, advance: Callable[[int], None]) -> bytes:
    content = bytearray()
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as reply:
            # A server that sends too much is not read to its end.
            while len(content) <= file.size and (chunk := reply.read(_CHUNK)):
                content += chunk
                advance(len(chunk))
    except (OSError, HTTPException, ValueError) as error:
        reason = str(getattr(error, "reason", error))
        raise InputError(f"{url}: {reason!r}; check the connection and try again, or use --mirror") from None
    if hashlib.sha256(content).hexdigest() != file.sha256:
        problem = "was cut short" if len(content) < file.size else "does not have the pinned checksum"
        raise InputError(f"{url}: the file {problem} and was not saved; try again, or use another --mirror")
    return bytes(content)


def fetch(
    name: str,
    folder: Path | None = None,
    mirror: str | None = None,
    advance: Callable[[int], None] = lambda size: None,
) -> Path:
    """Save the files that `folder` lacks, and return it. `mirror` replaces the pinned address.

    Other files in the folder stay. `advance` is told each number of bytes that is done.
    """
    download = lookup(name)
    folder = folder or default_folder(name)
    if mirror and not mirror.startswith(("http://", "https://")):
        raise InputError(f"--mirror {mirror!r}: give an address that starts with https:// or http://")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give a folder with --to")
    for file in download.files:
        if _is_whole(folder / file.path, file):
            advance(file.size)
        else:
            url = f"{(mirror or download.address).rstrip('/')}/{file.path}"
            files.write_atomic(folder / file.path, _download(url, file, advance))
    return folder
