"""The roles and stages that suit the cells beside images."""

from zeromean.core.errors import listed
from zeromean.core.schema import Schema
from zeromean.core.wording import counted
from zeromean.inspect.init import profile, subjects
from zeromean.inspect.init.draft import LEAST_TO_SPLIT, Draft
from zeromean.inspect.init.profile import Profile

_MOST_CATEGORIES = 30


class CellsBeside:
    """It guesses the targets when it is made. Its stages name their columns, so that they leave the pixels alone."""

    def __init__(self, schema: Schema, by_split: dict[str, dict[str, Profile]], draft: Draft) -> None:
        self._schema, self._draft, self._by_split = schema, draft, by_split
        self._all = profile.merged(by_split.values())
        self._train = by_split.get("train", self._all)
        self._rows = max((cells.rows for cells in self._all.values()), default=0)
        self._features = [name for name, column in schema.items() if not column.shape and column.role == "feature"]
        self._features = [name for name in self._features if name != draft.split_name]
        self._keep_mixed_as_text()
        self._guess_targets()

    def _keep_mixed_as_text(self) -> None:
        """In a table that names the pictures, a build would take a column of mostly numbers for numbers."""
        texts = [name for name in self._features if self._schema[name].kind == "text"]
        mixed = [name for name in texts if self._all[name].counts.keys() - self._all[name].strays]
        if mixed and self._draft.load.files:
            types = (self._draft.load.types or {}) | dict.fromkeys(mixed, "text")
            self._draft.set("types", types, "not scaled: these hold both numbers and words")

    def _guess_targets(self) -> None:
        if not self._features or any(column.role == "target" for column in self._schema.values()):
            return
        filled = [name for name in self._features if self._train[name].filled]
        lacking = [name for name in filled if any(not cells[name].filled for cells in self._by_split.values())]
        are_flags = all(self._all[name].counts and self._all[name].counts.keys() <= {0, 1} for name in self._features)
        # A split with no table lacks every column, which says nothing.
        targets = self._features if are_flags else lacking if len(lacking) < len(filled) else []
        if targets and self._draft.set("target", tuple(targets), "a guess: what to predict; it is not scaled"):
            self._features = [name for name in self._features if name not in targets]
        else:
            self._draft.facts.append(f"no target was guessed: name any of {listed(self._features)} in load")

    def add_split(self, rows: int) -> bool:
        """Adds `split`, and `drop` for the empty columns. Returns whether train will be divided."""
        splits = sorted(self._by_split, key=lambda split: split != "train")
        features = {name: self._train[name] for name in self._features}
        ids = next((self._train[name] for name, column in self._schema.items() if column.role == "id"), Profile())
        divisions = subjects.divisions(features) or subjects.by_file_name(ids)
        is_divided = self._draft.add_split(splits, rows, divisions)
        self._draft.drop_empty([name for name, cells in features.items() if not cells.filled])
        self._features = self._draft.features_among(features)
        return is_divided

    def _learnable(self, kind: str, is_divided: bool) -> list[str]:
        """Once split, train may have no value of a rare column."""
        least = LEAST_TO_SPLIT // 2 if is_divided else 1
        return [
            name for name in self._features if self._schema[name].kind == kind and self._train[name].filled >= least
        ]

    def _with_gaps(self, names: list[str]) -> list[str]:
        return [name for name in names if self._schema[name].gaps or self._all[name].filled < self._rows]

    def add_filling(self, is_divided: bool) -> None:
        if gappy := self._with_gaps(self._learnable("number", is_divided)):
            reason = f"fills the gaps in {counted(len(gappy), 'column')}"
            self._draft.add("impute", {"with": "median", "columns": gappy}, reason)

    def add_encoding(self, is_divided: bool) -> None:
        categories = [name for name in self._learnable("text", is_divided) if self._is_category(name)]
        missing = {"missing": "category"} if self._with_gaps(categories) else {}
        classes = [name for name in self._draft.load.targets if self._schema[name].kind == "text"]
        classes = [name for name in classes if self._all[name].counts.keys() <= self._train[name].counts.keys()]
        if chosen := categories + [name for name in classes if not is_divided or self._all[name].repeats]:
            reasons = ["one-hot"] * bool(categories) + ["the target becomes class numbers"] * (chosen != categories)
            self._draft.add("encode", {"columns": chosen} | missing, "; ".join(reasons))

    def _is_category(self, name: str) -> bool:
        cells = self._all[name]
        # Captions that repeat were made from the label, and as features would give it away.
        are_captions = all(len(str(text).split()) > 3 for text in cells.counts)
        return cells.repeats and len(cells.counts) <= _MOST_CATEGORIES and not (cells.dates or are_captions)
