"""A folder that remembers people. The commands, the page and the notebook all work through it."""

from tma_jax.evaluation.audit import Estimate
from tma_jax.workspace.corrections.audits import Audit
from tma_jax.workspace.corrections.exchange import Imported
from tma_jax.workspace.corrections.history import Edit
from tma_jax.workspace.forgetting.erasing import Erased
from tma_jax.workspace.outputs.tables import Change, Track
from tma_jax.workspace.search import Found
from tma_jax.workspace.streams.live import InView, Live
from tma_jax.workspace.workspace import Workspace, open_workspace

__all__ = [
    "Audit",
    "Change",
    "Edit",
    "Erased",
    "Estimate",
    "Found",
    "Imported",
    "InView",
    "Live",
    "Track",
    "Workspace",
    "open_workspace",
]
