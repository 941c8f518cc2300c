"""File names as text that is the same on every machine: their bytes read as UTF-8, whatever the locale says.

A byte that is not valid UTF-8 is spelled as in `caf\\xe9.png`, so that every record and message can hold the name.
"""

import os
import re
import sys

_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")
_IS_UTF8 = sys.getfilesystemencoding() == "utf-8"


def portable(name: str) -> str:
    """The portable form of a name that the operating system gave."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def native(path: str) -> str:
    """A path that the system takes. Each of its names may be portable, or native as the working folder's are."""
    if sys.platform == "win32" or ("\\x" not in path and (_IS_UTF8 or path.isascii())):
        return path
    names: list[str] = []
    for name in path.split("/"):
        as_utf8 = name.encode(errors="surrogateescape")
        unescaped = _ESCAPED_BYTE.sub(lambda found: bytes.fromhex(found[1].decode()), as_utf8)
        forms = [name] if _can_be_encoded(name) else []
        forms += [os.fsdecode(as_utf8), os.fsdecode(unescaped)]
        existing = (form for form in forms if os.path.lexists("/".join([*names, form])))
        names.append(next(existing, forms[0]))
    return "/".join(names)


def _can_be_encoded(name: str) -> bool:
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        return False
    return True
