"""Atomic writes, and what else depends on the operating system's files."""

import contextlib
import glob
import hashlib
import os
import re
import shutil
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import platformdirs

from tma_jax.errors import InputError

PARTIAL_SUFFIX = ".partial"
# Linux's names for file systems, or their beginnings. FUSE's own prefix is left out.
_NETWORK_KINDS = re.compile(
    "9p|afs|alluxio|beegfs|blobfuse|ceph|cifs|curlftpfs|daos|davfs|drive|drvfs|gcsfuse|geesefs|gfs2"
    "|glusterfs|goofys|google-drive|gpfs|grpcfuse|gvfs|hdfs|juicefs|lustre|mfs|mmfs|mountpoint-s3"
    "|nfs|ocfs2|onedriver|orangefs|panfs|prl_fs|pvfs2|quobyte|rclone|s3fs|s3ql|seaweedfs|smb|sshfs"
    "|vboxsf|virtiofs|vmhgfs|wekafs"
)


def user_path(path: str | os.PathLike) -> Path:
    """The one reader of the paths that users give. A shell leaves the ~ of --out=~/ids.csv."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise InputError(f"Expected the path of a file or a folder, not {type(path).__name__}.")
    # Unlike `Path.expanduser`, this takes a name like ~draft.csv as it is.
    return Path(os.path.expanduser(os.fsdecode(path)))  # noqa: PTH111


def cache_folder() -> Path:
    return user_path(
        os.environ.get("TMA_CACHE") or platformdirs.user_cache_dir("tma_jax", appauthor=False)
    )


def content_digest(path: str | Path) -> str:
    with Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def relative_path(file: Path, folder: Path) -> str:
    """Absolute if the file is on another of Windows' drives."""
    return (Path(os.path.relpath(file, folder)) if file.drive == folder.drive else file).as_posix()


def is_on_a_network(folder: Path, mounts: Path = Path("/proc/mounts")) -> bool:
    """By Linux's table of mounts, or by a Windows share's name."""
    table = (
        [line.split() for line in mounts.read_text(errors="replace").splitlines()]
        if mounts.exists()
        else []
    )
    holding = {
        row[1]: row[2] for row in table if folder.is_relative_to(row[1].replace(r"\040", " "))
    }
    kind = holding.get(max(holding, key=len, default=""), "").removeprefix("fuse.")
    return bool(_NETWORK_KINDS.match(kind)) or folder.drive.startswith("\\\\")


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # There, fsync stops at the drive's own cache.
        import fcntl

        with contextlib.suppress(OSError):  # Some file systems lack it.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _sync_folder(folder: Path) -> None:
    """A rename lasts only once its folder is on disk. Windows cannot open a folder."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def atomic_write(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Readers see the old file or the whole new one.

    `durable` also outlasts a power cut, and clears what a killed write of this path left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    stem = f".{path.name[:40]}."
    partial = path.with_name(f"{stem}{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    for left in path.parent.glob(f"{glob.escape(stem)}*{PARTIAL_SUFFIX}") if durable else []:
        left.unlink(missing_ok=True)
    try:
        with partial.open("wb") as stream:
            yield stream
            if durable:
                stream.flush()
                _sync(stream.fileno())
        partial.replace(path)
        if durable:
            _sync_folder(path.parent)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def staging_folder(beside: Path) -> Iterator[Path]:
    """An empty hidden folder. Its name is fixed, so it replaces what a killed run left."""
    staging = beside.with_name(f".{beside.name}{PARTIAL_SUFFIX}")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@contextlib.contextmanager
def written_together(folder: Path, *names: str) -> Iterator[Path]:
    """A folder to write these files in. They then replace those in `folder`, which so never holds
    files of two runs."""
    with staging_folder(folder / names[0]) as staging:
        yield staging
        for name in names:
            (folder / name).unlink(missing_ok=True)
        for file in staging.iterdir():
            file.replace(folder / file.name)
        _sync_folder(folder)
