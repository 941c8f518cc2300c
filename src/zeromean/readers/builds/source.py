"""A build as a table whose columns keep their shapes, roles and class names."""

from functools import partial

from msgspec import structs

from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Column, Schema, id_in, pixels, with_followers
from zeromean.core.source import Context, Findings
from zeromean.core.stage import several
from zeromean.readers.builds.finding import Build
from zeromean.readers.builds.parts import PartCells, columns_of, is_file_column, needs_id, open_parts
from zeromean.readers.listing import Listing
from zeromean.readers.tables.inference import InferredType
from zeromean.readers.tables.naming import kept
from zeromean.readers.tables.source import TableSource
from zeromean.routing.load import Load


class BuildSource(TableSource):
    def __init__(
        self, load: Load, listings: list[Listing], builds: dict[str, Build], context: Context, check_names: bool
    ) -> None:
        listings = sorted(listings, key=lambda listing: (listing.split != "train", listing.split))
        columns = [columns_of(f"{item.tree.root}/{item.names[0]}", builds[item.tree.root].schema) for item in listings]
        self._build = builds[listings[0].tree.root]
        load = _with_roles(load, self._build.schema, columns[0])
        _check_classes([*(build.schema for build in builds.values()), context.expected or {}], listings[0].shown)
        super().__init__(load, listings, context, check_names, partial(open_parts, builds))
        self.divisible = False
        for listing, names in zip(listings, columns, strict=True):
            build, wanted = builds[listing.tree.root], [name for name in names if name in self.schema]
            if file_sets := _file_sets(listing.tree.root, build, wanted):
                self.files["train" if context.one_split else listing.split or "train"] = dict(file_sets)
        classes = (name for name, column in self.schema.items() if column.names and not column.shape)
        self.label = next((name for name in classes if self.schema[name].role == "target"), None)

    def _schema(self, inferred: dict[str, InferredType], findings: list[tuple[str, Findings]]) -> Schema:
        schema = super()._schema(inferred, findings)
        for name in schema.keys() & self._build.schema.keys():
            found, written = schema[name], self._build.schema[name]
            role = found.role if self._context.expected or found.role in ("id", "target") else written.role
            if is_file_column(written):  # keep what reading the first images has shown
                schema[name] = self.schema.get(name) or _as_loaded(written, self._build.dtype).but(role=role)
            else:
                names = written.names if found.kind == written.kind else ()
                is_former_id = role == "id" and found.role != "id"
                schema[name] = found.but(role="key" if is_former_id else role, names=names)
        return schema


def _with_roles(load: Load, written: Schema, names: list[str]) -> Load:
    """`load` with the build's targets, and its id unless another is named. Masks and boxes go with a dropped image."""
    dropped = with_followers(written, set(names).difference(kept(names, load)))
    targets = [name for name in names if written[name].role == "target" and name not in (*dropped, load.id)]
    id = "id" if needs_id(written) else id_in({name: written[name] for name in names if name not in dropped})
    return structs.replace(
        load,
        id=load.id or (None if id in load.targets else id),
        target=tuple(dict.fromkeys([*load.targets, *targets])),
        drop=(*several(load.drop), *(name for name in dropped if name in names)),
    )


def _check_classes(schemas: list[Schema], shown: str) -> None:
    for name in schemas[0]:
        if len({schema[name].names for schema in schemas if name in schema and schema[name].names}) > 1:
            fact = f"the numbers in {name!r} stand for other names than in the other build or the saved fit."
            raise ZeromeanError(fact, "Build both with the same classes, or `drop` it.", place=shown, names_option=True)


def _file_sets(root: str, build: Build, names: list[str]) -> dict[str, PartCells]:
    file_sets = {}
    for name in names:
        column = build.schema[name]
        if is_file_column(column):
            labels = [other for other in names if column.is_ragged and build.schema[other].follows == name]
            file_sets[name] = PartCells(root, build.schema, build.channels_first, (name, *labels))
    return file_sets


def _as_loaded(written: Column, scaled_dtype: str) -> Column:
    """A written file column as it is loaded. An image's size is left unknown, since geometry may change it."""
    dtype = scaled_dtype if written.scaled else written.dtype
    if written.is_image:
        return pixels(dtype, (None, None, written.shape[2]))
    shape = (None, None, 1) if written.on_grid else written.shape
    return written.but(dtype=dtype, shape=shape, scaled=False, gaps=False)
