"""`--set KEY=VALUE`. A key is a top-level one, `STAGE.OPTION`, or `STAGE[2].OPTION` for the second such stage."""

from collections.abc import Sequence
from pathlib import PurePath

import msgspec

from zeromean.core.errors import Mistakes, suggestion
from zeromean.core.stage import Stage
from zeromean.pipeline.nodes import Mistake, Node, Place, parse, stage_items
from zeromean.pipeline.options import configured


def override(root: Node, setting: str, mistakes: list[Mistake]) -> None:
    """Changes a pipeline's YAML before it is read."""
    word, option, value = _parts(setting, mistakes)
    if not option:
        _put(root, word, value)
        return
    stages = [(PurePath(name).stem, node) for item in stage_items(root) for name, node in item.entries.items()]
    word, _, number = word.removesuffix("]").partition("[")
    found = [node for name, node in stages if name == word]
    if number.isdecimal():
        found = found[int(number) - 1 : int(number)]
    if len(found) == 1:
        _put(found[0], option, value)
        return
    hint = f"Say which, as in {word}[1].{option}." if found else suggestion(word, [name for name, _ in stages])
    mistakes.append(Mistake(value.place, f"the pipeline has {len(found) or 'no'} such stages.", hint))


def overridden(stages: Sequence[Stage], settings: Sequence[str]) -> list[Stage]:
    """Changes the stages of a command that has no YAML."""
    nodes = {stage.word(): Node.of(msgspec.to_builtins(stage), Place("--set")) for stage in stages}
    mistakes: list[Mistake] = []
    for setting in settings:
        word, option, value = _parts(setting, mistakes)
        if word in nodes and option:
            _put(nodes[word], option, value)
        else:
            fact = f"only {' and '.join(nodes)} can be changed here, as in `--set load.on-error=skip`."
            mistakes.append(Mistake(value.place, fact))
    changed = [configured(type(stage), stage.word(), nodes[stage.word()], mistakes) for stage in stages]
    if mistakes:
        raise Mistakes(mistakes)
    return [stage for stage in changed if stage is not None]


def _parts(setting: str, mistakes: list[Mistake]) -> tuple[str, str, Node]:
    """The stage or top-level key, the option if there is one, and the value."""
    key, _, text = setting.partition("=")
    word, _, option = key.partition(".")
    name = f"--set {key}"
    # The shell has taken the quotes off `','` or `'***'`, and what is left would not be YAML.
    is_yaml = len(text) > 1 and text[0] in "[{'\""
    return word, option, parse(text, name, mistakes, numbered=False) if is_yaml else Node(text, Place(name))


def _put(node: Node, key: str, value: Node) -> None:
    """`types.price` is one entry of the mapping `types`."""
    outer, _, inner = key.partition(".")
    if inner:
        siblings = node.entries[outer].value if outer in node.entries else {}
        value = Node((siblings if isinstance(siblings, dict) else {}) | {inner: value}, value.place)
    node.value = node.entries | {outer: value}
