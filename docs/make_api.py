"""Prints docs/api.md, from the docstrings of the names that `zeromean` exports. `make docs` runs it."""

import inspect
import re
from functools import cached_property

import zeromean

INTRODUCTION = """\
# Python API

`make docs` writes this page from the docstrings, so change those and not the page. [Training](training.md),
[Frames and scikit-learn](python.md), [Serving](serving.md) and [Your own stages](../stages/README.md) show more."""

#: In the order in which a user meets them. The rest are for plug-ins, and follow by name.
FIRST = ["build", "Build", "Dataset", "fit", "Transform", "Preprocessor", "ZeromeanError"]
ALIASES = """\
## Types

| Name | Is |
|---|---|
| `Floats` | A NumPy array of float64 |
| `Params` | A mapping from a parameter's name to its value |
| `Schema` | A dict from a column's name to its `Column` |"""


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("zeromean.")


def exported():
    """The public classes and functions by name."""
    names = dict.fromkeys([*FIRST, *zeromean.__all__])
    return {name: getattr(zeromean, name) for name in names if is_ours(getattr(zeromean, name))}


def members(cls):
    """The documented methods and properties that a class itself defines."""
    for name, member in vars(cls).items():
        is_method = inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
        is_code = is_method or isinstance(member, property | cached_property)
        if is_code and not name.startswith("_") and member.__doc__:
            yield name, getattr(cls, name)


def parameters(thing):
    """What a caller gives, with no `self`. The `*args` of a stage's methods only serves type checkers."""
    if not callable(thing):
        return []
    declared = inspect.signature(thing).parameters
    return [parameter for name, parameter in declared.items() if name not in ("self", "args")]


def signature(name, thing):
    """Without the annotations, since the text says what each argument takes."""
    if not callable(thing):
        return name
    plain = inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters(thing)])
    return name + re.sub(r"<function (\w+) at \w+>", r"\1", str(plain))


def paragraph(text):
    """One paragraph of a docstring in Google's style, as Markdown."""
    if text.startswith(">>>"):
        return f"```pycon\n{text}\n```"
    heading, _, body = text.partition(":\n")
    if heading not in ("Args", "Attributes", "Returns", "Raises"):
        return text
    entries = [" ".join(entry.split()) for entry in re.split(r"\n(?= {4}\S)", body)]
    if heading == "Returns":
        return f"**Returns:** {' '.join(entries)}"
    rows = ["| `{}` | {} |".format(*entry.replace("|", r"\|").split(": ", 1)) for entry in entries]
    title = {"Args": "Argument | Meaning", "Attributes": "Attribute | Meaning", "Raises": "Raises | When"}[heading]
    return "\n".join([f"| {title} |", "|---|---|", *rows])


def paragraphs(thing):
    return [paragraph(text) for text in inspect.cleandoc(thing.__doc__).split("\n\n")]


def bases(cls):
    return [base for base in cls.__mro__[1:] if is_ours(base) and any(members(base))]


def section(name, thing):
    yield f"## {name}"
    if inspect.isfunction(thing) or "Args:" in thing.__doc__:
        yield f"`zeromean.{signature(name, thing)}`"
    yield from paragraphs(thing)
    if inspect.isclass(thing):
        if links := [f"[{base.__name__}](#{base.__name__.lower()})" for base in bases(thing)]:
            yield f"It also has the methods of {' and '.join(links)}."
        for member_name, member in members(thing):
            yield f"### `{name}.{signature(member_name, member)}`"
            yield from paragraphs(member)


def page():
    things = exported()
    classes = filter(inspect.isclass, things.values())
    things |= {base.__name__: base for cls in classes for base in bases(cls)}
    contents = ", ".join(f"[{name}](#{name.lower()}{'-1' if name == 'Build' else ''})" for name in things)
    sections = [part for name, thing in things.items() for part in section(name, thing)]
    return "\n\n".join([INTRODUCTION, contents, *sections, ALIASES]) + "\n"


if __name__ == "__main__":
    print(page(), end="")
