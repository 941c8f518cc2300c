"""A project's own stages. The code travels as text with each stage, so a worker needs no project folder."""

import ast
import builtins
import copyreg
import sys
import threading
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import decode_source, find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from msgspec import structs

from zeromean.core.errors import PLUGIN_PACKAGE, ZeromeanError, in_plugin, listed
from zeromean.core.hashing import digest, digest_of
from zeromean.core.stage import ColumnStage, ImageStage, Stage

_importing = threading.RLock()


@dataclass(frozen=True)
class Plugin:
    #: The stage's module, and the text of it and of each file of the project that it imports, by module name.
    main: str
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
                    raise ZeromeanError(
                        f"{file.name}:{getattr(error, 'lineno', 1)}: {getattr(error, 'msg', error)}"
                    ) from None
                pending += [found for module in wanted for found in _neighbours(module, root)]
        return cls(path.stem, dict(sorted(sources.items())), root.name)

    @property
    def digest(self) -> str:
        return digest_of(self.main, self.sources)

    def outside(self) -> dict[str, str]:
        """The version, or else the hash, of each other package that the code imports."""
        tops = {each.partition(".")[0] for name, text in self.sources.items() for each in _imports(name, text)}
        own = {name.partition(".")[0] for name in self.sources} | {"zeromean", "numpy", self.folder}
        found = {}
        for top in sorted(tops - own - sys.stdlib_module_names):
            if top.isidentifier() and (spec := find_spec(top)) and spec.origin and Path(spec.origin).is_file():
                version = getattr(import_module(top), "__version__", None)
                found[top] = str(version or digest(Path(spec.origin).read_bytes()))
        return found

    def module(self, name: str) -> ModuleType:
        """Each version of the code gets a package of its own, so an edit shows even in a running notebook."""
        package = PLUGIN_PACKAGE + self.digest
        with _importing:
            if not any(isinstance(finder, _Finder) and finder.package == package for finder in sys.meta_path):
                sys.meta_path.insert(0, _Finder(package, self))
        return import_module(f"{package}.{name}")

    def stage(self) -> type[Stage]:
        try:
            module = self.module(self.main)
        except Exception as error:
            raise ZeromeanError(in_plugin(error) or f"{self.main}.py: {error}") from None
        own = [each for each in vars(module).values() if isinstance(each, type) and each.__module__ == module.__name__]
        stages = [each for each in own if issubclass(each, ImageStage | ColumnStage) and each.__name__[0] != "_"]
        if len(stages) != 1:
            found = listed(each.__name__ for each in stages) or "none"
            raise ZeromeanError(
                f"{self.main}.py must define one public ValueStage, TableStage or ImageStage. It has {found}."
            )
        return stages[0]


def _neighbours(module: str, root: Path) -> list[tuple[str, Path]]:
    """The project's own file for an import: beside the stage, or else one folder up."""

    def files(folder: Path, name: str) -> list[tuple[str, Path]]:
        base = folder.joinpath(*name.split("."))
        options = (name, base.with_suffix(".py")), (f"{name}.__init__", base / "__init__.py")
        return [(key, file) for key, file in options if file.is_file()]

    top = module.partition(".")[0]
    found = files(root, module) or files(root, module.removeprefix(f"{root.name}."))
    if found or top == root.name or not (found := files(root.parent, module)):
        return found
    spec = find_spec(top)
    installed = spec and spec.origin and root.parent not in (Path(spec.origin).parent, Path(spec.origin).parent.parent)
    return [] if installed else found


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
class _Finder:
    """Serves a plug-in's modules from its text."""

    package: str
    plugin: Plugin

    def _is_package(self, name: str) -> bool:
        return not name or any(key.startswith(f"{name}.") for key in self.plugin.sources)

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, name = fullname.partition(".")
        if package != self.package or not (name in self.plugin.sources or self._is_package(name)):
            return None
        return ModuleSpec(fullname, self, is_package=self._is_package(name))  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name, sources = module.__name__.partition(".")[2], self.plugin.sources
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        text = sources.get(name) or sources.get(f"{name}.__init__", "")
        exec(compile(text, f"{name.replace('.', '/')}.py", "exec"), vars(module))
        for each in vars(module).values():
            if isinstance(each, type) and issubclass(each, Stage) and each.__module__ == module.__name__:
                copyreg.pickle(each, self._reduced)

    def _reduced(self, stage: Stage) -> tuple[Any, ...]:
        module, name = type(stage).__module__.partition(".")[2], type(stage).__name__
        return _revived, (self.plugin, self.plugin.outside(), module, name, structs.asdict(stage))

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        top = name.partition(".")[0]
        is_neighbour = top in self.plugin.sources or self._is_package(top)
        shadows = top == self.plugin.main and top in sys.stdlib_module_names  # as a stage in random.py would
        if level or shadows or not (is_neighbour or top == self.plugin.folder):
            return builtins.__import__(name, globals, locals, fromlist, level)
        inner = name if is_neighbour else name.partition(".")[2]
        module = builtins.__import__(f"{self.package}.{inner}".rstrip("."), globals, locals, fromlist or ["__name__"])
        return module if fromlist else sys.modules[f"{self.package}.{top}" if is_neighbour else self.package]


def _revived(plugin: Plugin, outside: dict[str, str], module: str, name: str, options: dict[str, Any]) -> Any:
    here = plugin.outside()
    for package, wanted in outside.items():
        if (found := here.get(package, "none")) != wanted:
            raise ZeromeanError(f"has {package} {found}, but {plugin.main}.py was loaded with {wanted}. Install that.")
    return getattr(plugin.module(module), name)(**options)
