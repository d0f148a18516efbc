"""The options that a workspace remembers, and the networks that they name."""

import dataclasses
import functools
from pathlib import Path
from typing import Annotated, Any

from tma_jax.errors import InputError, require_choice, require_share
from tma_jax.features.extractors import FEATURES_HELP, extractors, resolved
from tma_jax.features.networks import Network, is_network, with_content
from tma_jax.files import atomic_write
from tma_jax.identity import Rules, ids
from tma_jax.storage.model_files import network_file
from tma_jax.storage.records import Records
from tma_jax.storage.rows import Bookkeeping
from tma_jax.storage.store import Store


@dataclasses.dataclass(frozen=True)
class Options:
    """What the workspace remembers."""

    features: Annotated[str, FEATURES_HELP] = "lomo"
    selector: Annotated[str, "best_first or dominant_sets."] = "best_first"
    one_to_one: Annotated[bool, "You state that nobody has two images in one camera."] = False
    label_noise: Annotated[
        float,
        "The share of your answers that you expect to be wrong. Above 0, every match is asked "
        "twice, and so are answers that the model doubts.",
    ] = 0.0
    give_up: Annotated[float, "Pairs with a lower chance of matching are not asked about."] = 0.02
    self_link: Annotated[
        bool, "Learn from the model's own links too. Tracks and `tma identify` turn this on."
    ] = False
    method: Annotated[str | None, "The learner of the stored model, as in `tma fit`."] = None
    min_probability: Annotated[float, ids.MIN_PROBABILITY_HELP] = ids.MIN_PROBABILITY
    keep_ids: Annotated[bool, ids.KEEP_IDS_HELP] = False

    def __post_init__(self) -> None:
        extractors(self.features)
        require_choice("selector", self.selector, ("best_first", "dominant_sets"))
        require_share(label_noise=self.label_noise, give_up=self.give_up)
        ids.require_min_probability(self.min_probability)
        if self.label_noise and self.selector != "best_first":
            raise InputError("Only best_first asks again, so --label_noise needs it.")

    @property
    def rules(self) -> Rules:
        return Rules(self.one_to_one, self.label_noise, asks_again=self.selector == "best_first")

    @property
    def asks_about_links(self) -> bool:
        return self.self_link and self.selector == "best_first"


def store_network(store: Store, features: str) -> None:
    if isinstance(features, Network) and not network_file(store, features).exists():
        with atomic_write(network_file(store, features)) as stream:
            stream.write(features.content)


@functools.lru_cache(maxsize=1)
def _stored_network(name: str, file: Path) -> Network:
    return with_content(name, file.read_bytes())


def stored_options(store: Store, book: Bookkeeping, **changes: Any) -> Options:
    stored = vars(Options()) | book.options
    values = stored | changes
    name = resolved(values["features"], held=stored["features"])
    if is_network(name) and not isinstance(name, Network):
        name = _stored_network(name, network_file(store, name))
    values["features"] = name
    return Options(**values)


def change_options(store: Store, records: Records, **changes: Any) -> None:
    options = stored_options(store, records.book, **changes)
    if changes.get("one_to_one") and records.images_with("camera", [""]):
        raise InputError("--one_to_one needs a camera for every image; pass --noone_to_one.")
    if vars(options) != vars(Options()) | records.book.options:
        store_network(store, options.features)
        records.note("revision", "evidence", options=vars(options))
