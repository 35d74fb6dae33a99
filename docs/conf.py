"""Settings of the manual as a site: `sphinx-build -W -c docs . site`, from the project's root."""

from bayesmc.version import __version__

project, release = "bayesmc", __version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "notebooks/*.ipynb"]

# The notebooks are committed with their outputs, and the tests run them.
nb_execution_mode = "off"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

default_role = "literal"
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
napoleon_use_rtype = False

html_theme = "furo"
html_title = "bayesmc"
html_show_copyright = False
html_extra_path = ["index.html"]
html_static_path = html_css_files = ["site.css"]
