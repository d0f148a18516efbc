"""Who is who: the label log, and the people that follow from it. Knows no learner."""

from tma_jax.identity.decision import Decisions, decide
from tma_jax.identity.ids import Identities
from tma_jax.identity.log import Log, Source
from tma_jax.identity.people import People, Rules

__all__ = ["Decisions", "Identities", "Log", "People", "Rules", "Source", "decide"]
