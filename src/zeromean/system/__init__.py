"""Files, object stores and the calls that differ between platforms."""
