"""A project's own stages. The code travels as text with each stage, so a worker needs no project folder."""

import ast
import copyreg
import sys
import threading
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import decode_source, find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from msgspec import structs

from zeromean.core.errors import PLUGIN_PACKAGE, ZeromeanError, in_plugin, listed
from zeromean.core.hashing import digest, digest_of
from zeromean.core.stage import Stage

_importing = threading.RLock()


@dataclass(frozen=True)
class Plugin:
    #: The name of the stage's module.
    main: str
    #: By module name, the text of that module and of each file of the project that it imports.
    sources: dict[str, str]
    #: Its folder's name, by which `from stages import helper` finds a neighbour.
    folder: str

    @classmethod
    def read(cls, path: Path) -> "Plugin":
        """Runs none of the code."""
        root, sources = path.absolute().parent, dict[str, str]()
        pending = [(path.stem, path)]
        while pending:
            name, file = pending.pop()
            if name not in sources:
                try:
                    sources[name] = decode_source(file.read_bytes())
                    wanted = _imports(name, sources[name])
                except (SyntaxError, ValueError) as error:
                    line, fact = getattr(error, "lineno", 1), getattr(error, "msg", str(error))
                    raise ZeromeanError(fact, place=f"{file.name}:{line}") from None
                pending += [found for module in wanted for found in _neighbours(module, root)]
        return cls(path.stem, dict(sorted(sources.items())), root.name)

    @property
    def digest(self) -> str:
        return digest_of(self.main, self.sources)

    @cached_property
    def package(self) -> str:
        """Each version of the code gets a package of its own, so an edit shows even in a running notebook."""
        return PLUGIN_PACKAGE + self.digest

    def has(self, module: str) -> bool:
        return module in self.sources or self.has_package(module)

    def has_package(self, module: str) -> bool:
        return not module or any(name.startswith(f"{module}.") for name in self.sources)

    def dependencies(self) -> dict[str, str]:
        """The version, or else the hash, of each other package that the code imports."""
        packages = {module.partition(".")[0] for name, text in self.sources.items() for module in _imports(name, text)}
        known = {name.partition(".")[0] for name in self.sources} | {"zeromean", "numpy", self.folder}
        found = {}
        for top in sorted(packages - known - sys.stdlib_module_names):
            if top.isidentifier() and (spec := find_spec(top)) and spec.origin and Path(spec.origin).is_file():
                version = getattr(import_module(top), "__version__", None)
                found[top] = str(version or digest(Path(spec.origin).read_bytes()))
        return found

    def module(self, name: str) -> ModuleType:
        with _importing:
            if self.package not in sys.modules:
                sys.meta_path.insert(0, _Importer(self))
                import_module(self.package)
        return import_module(f"{self.package}.{name}")

    def stage(self) -> type[Stage]:
        try:
            module = self.module(self.main)
        except Exception as error:
            raise ZeromeanError(in_plugin(error) or f"{self.main}.py: {error}") from None
        stages = [kind for kind in _stages_of(module) if not kind.__name__.startswith("_")]
        if len(stages) != 1:
            found = listed(kind.__name__ for kind in stages) or "none"
            raise ZeromeanError(f"{self.main}.py must define exactly one public stage class.", f"It has {found}.")
        return stages[0]


def _neighbours(module: str, root: Path) -> list[tuple[str, Path]]:
    """The project's own file for an import: beside the stage, or else one folder up."""

    def files(folder: Path, name: str) -> list[tuple[str, Path]]:
        base = folder.joinpath(*name.split("."))
        options = (name, base.with_suffix(".py")), (f"{name}.__init__", base / "__init__.py")
        return [(key, file) for key, file in options if file.is_file()]

    top = module.partition(".")[0]
    beside = files(root, module) or files(root, module.removeprefix(f"{root.name}."))
    if beside or top == root.name:
        return beside
    above = files(root.parent, module)
    # An installed package wins over a file of its name in the folder above.
    spec = find_spec(top) if above else None
    is_installed = spec and spec.origin and root.parent not in Path(spec.origin).parents[:2]
    return [] if is_installed else above


@cache
def _imports(name: str, text: str) -> tuple[str, ...]:
    """Every module that the code may import, and the packages above each."""
    found: list[str] = []
    for node in ast.walk(ast.parse(text)):
        paths = [alias.name.split(".") for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            start = name.split(".")[: -node.level] if node.level else []
            paths = [[*start, *(node.module.split(".") if node.module else []), alias.name] for alias in node.names]
        found += [".".join(path[:length]) for path in paths for length in range(1, len(path) + 1)]
    return tuple(found)


@dataclass
class _Importer(MetaPathFinder, Loader):
    """Serves a plug-in's modules from its text, as the modules of one package."""

    plugin: Plugin

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, name = fullname.partition(".")
        if package != self.plugin.package or not self.plugin.has(name):
            return None
        return ModuleSpec(fullname, self, is_package=self.plugin.has_package(name))

    def exec_module(self, module: ModuleType) -> None:
        name, sources = module.__name__.partition(".")[2], self.plugin.sources
        text = sources.get(name) or sources.get(f"{name}.__init__", "")
        tree = ast.fix_missing_locations(_QualifiedImports(self.plugin).visit(ast.parse(text)))
        exec(compile(tree, f"{name.replace('.', '/')}.py", "exec"), vars(module))
        for kind in _stages_of(module):
            copyreg.pickle(kind, self._reduce)

    def _reduce(self, stage: Stage) -> tuple[Any, ...]:
        module, name = type(stage).__module__.partition(".")[2], type(stage).__name__
        return _unpickled, (self.plugin, self.plugin.dependencies(), module, name, structs.asdict(stage))


@dataclass
class _QualifiedImports(ast.NodeTransformer):
    """Turns `import helper` into `import PACKAGE.helper as helper`, so that sys.path need not hold the project."""

    plugin: Plugin

    def _qualified(self, module: str) -> str | None:
        """The full name of one of the project's modules, or None for any other."""
        top = module.partition(".")[0]
        if top == self.plugin.main and top in sys.stdlib_module_names:  # a stage in random.py means Python's random
            return None
        if self.plugin.has(top):
            return f"{self.plugin.package}.{module}"
        return self.plugin.package + module.removeprefix(top) if top == self.plugin.folder else None

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.ImportFrom:
        if node.module and not node.level:
            node.module = self._qualified(node.module) or node.module
        return node

    def visit_Import(self, node: ast.Import) -> ast.Import:
        aliases = []
        for alias in node.names:
            top = alias.name.partition(".")[0]
            module, package = self._qualified(alias.name), self._qualified(top)
            if not module or not package:
                aliases.append(alias)
            elif alias.asname:
                aliases.append(ast.alias(module, alias.asname))
            else:  # `import a.b` loads a.b and binds a
                aliases += [ast.alias(module, top), ast.alias(package, top)]
        node.names = aliases
        return node


def _stages_of(module: ModuleType) -> list[type[Stage]]:
    """Those that it defines, and not those that it imports."""
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    return [kind for kind in classes if issubclass(kind, Stage) and kind.__module__ == module.__name__]


def _unpickled(plugin: Plugin, dependencies: dict[str, str], module: str, name: str, options: dict[str, Any]) -> Any:
    """A plug-in's stage on a worker, which must have the same versions of the packages that it imports."""
    installed = plugin.dependencies()
    for package, wanted in dependencies.items():
        found = installed.get(package, "none")
        if found != wanted:
            raise ZeromeanError(
                f"has {package} {found}, but {plugin.main}.py was loaded with {wanted}.", "Install that."
            )
    return getattr(plugin.module(module), name)(**options)
