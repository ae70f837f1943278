"""Sphinx's settings for the manual."""

project = "wt_jax"
extensions = ["myst_parser"]
myst_heading_anchors = 3
exclude_patterns = ["samples"]
html_theme_options = {"page_width": "1200px"}
