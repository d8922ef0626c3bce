"""The Sphinx settings behind `make docs`."""

from importlib.metadata import version as installed_version
from typing import Any

from sphinx.application import Sphinx

project = html_title = "polar-swipt"
release = installed_version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx-mathjax-offline"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

default_role = "literal"
napoleon_numpy_docstring = False
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True, "exclude-members": "model_config, episodes_class, options_class"}
autodoc_inherit_docstrings = False
autodoc_typehints = "none"  # The docstrings give shapes and units, which say more than NumPy's expanded types.
autodoc_preserve_defaults = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_show_copyright = False
html_copy_source = False
html_static_path = ["_static"]
html_css_files = ["wide.css"]


def tidy_attribute(app: Sphinx, what: str, name: str, target: Any, options: Any, lines: list[str]) -> None:
    """Drop a named tuple's stock text, and keep napoleon from reading the words before a colon as a type."""
    if what in ("attribute", "property") and lines:
        lines[0] = "" if lines[0].startswith("Alias for field") else f": {lines[0]}"


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", tidy_attribute, priority=100)
