"""Videos, drawn without a display."""
