"""For zeromean's own processes. A host program's loggers and warnings are never touched."""

import logging
import warnings


def silence_codecs() -> None:
    """They remark on harmless things, such as a colour profile, once for every file. Damage is an error of its own."""
    for library in ("imagecodecs", "tifffile"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module=r"PIL\.|pydicom\.")
