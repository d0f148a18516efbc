"""A network on the Hugging Face hub, named hf://OWNER/REPO[@REVISION]/FILE.onnx."""

import posixpath
import re
from pathlib import Path
from typing import NamedTuple

from tma_jax.errors import InputError

SCHEME = "hf://"


class Address(NamedTuple):
    repository: str
    revision: str | None
    file: str

    def beside(self, name: str) -> "Address":
        return self._replace(file=posixpath.join(posixpath.dirname(self.file), name))


def parse_address(text: str) -> Address:
    found = re.fullmatch(SCHEME + r"([^/@]+/[^/@]+)(?:@([^/]+))?/(.+\.onnx)", text, re.IGNORECASE)
    if not found:
        raise InputError(
            f"Name a network on the hub like {SCHEME}OWNER/REPO/FILE.onnx or "
            f"{SCHEME}OWNER/REPO@REVISION/FILE.onnx, not {text}."
        )
    return Address(*found.groups())


def download(address: Address) -> tuple[Path, Address]:
    """The file in the hub's cache, and its address with the commit as the revision."""
    import huggingface_hub

    repository, revision, file = address
    try:
        path = Path(huggingface_hub.hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # The hub's client has no common base for its errors.
        raise InputError(
            f"Cannot get {file} from {repository} at {revision or 'main'}. Check the names, the "
            f"connection and, for a private repository, HF_TOKEN. The hub's client says: {error}"
        ) from error
    # The cache keeps it as snapshots/COMMIT/FILE.
    return path, address._replace(revision=path.parents[file.count("/")].name)
