"""Silences the image libraries, only in zeromean's own processes and never in a host program."""

import logging
import warnings


def silence_codecs() -> None:
    """They remark on harmless things, such as a colour profile, once for every file. Damage is an error of its own."""
    for library in ("imagecodecs", "tifffile"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module=r"PIL\.|pydicom\.")
