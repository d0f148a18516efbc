"""A network on the Hugging Face hub, named hf://OWNER/REPO[@REVISION]/FILE.onnx."""

import posixpath
from pathlib import Path
from typing import Any, NamedTuple

from tma_jax.errors import InputError

SCHEME = "hf://"


def is_address(text: str) -> bool:
    """The client's parser also takes a file's web address."""
    return text.startswith((SCHEME, "https://"))


class Address(NamedTuple):
    repository: str
    revision: str | None
    file: str
    kind: str = "model"  # of the repository

    def beside(self, name: str) -> "Address":
        return self._replace(file=posixpath.join(posixpath.dirname(self.file), name))


def parse_address(text: str) -> Address:
    import huggingface_hub

    advice = (
        f"Name a network on the hub like {SCHEME}OWNER/REPO/FILE.onnx or "
        f"{SCHEME}OWNER/REPO@REVISION/FILE.onnx, not {text}."
    )
    try:
        uri = huggingface_hub.parse_hf_uri(str(text))
    except ValueError as error:
        raise InputError(f"{advice} {error}") from error
    if not uri.is_repo or not uri.path_in_repo.lower().endswith(".onnx"):
        raise InputError(advice)
    return Address(uri.id, uri.revision, uri.path_in_repo, uri.type)


def download(address: Address) -> tuple[Path, Address]:
    """The file in the hub's cache, and its address with the commit as the revision."""
    import huggingface_hub

    repository, revision, file, kind = address
    kinds: dict[str, Any] = {} if kind == "model" else {"repo_type": kind}
    try:
        path = Path(huggingface_hub.hf_hub_download(repository, file, revision=revision, **kinds))
    except Exception as error:  # The hub's client has no common base for its errors.
        raise InputError(
            f"Cannot get {file} from {repository} at {revision or 'main'}. Check the names, the "
            f"connection and, for a private repository, HF_TOKEN. The hub's client says: {error}"
        ) from error
    # The cache keeps it as snapshots/COMMIT/FILE.
    return path, address._replace(revision=path.parents[file.count("/")].name)
