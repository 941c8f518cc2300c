from typing import Annotated

from msgspec import Meta

from zeromean.core.stage import Stage, about


class Shuffle(Stage, frozen=True):
    """Write each split's rows in a random order."""

    seed: Annotated[int, Meta(ge=0), about("The random seed.")] = 0
