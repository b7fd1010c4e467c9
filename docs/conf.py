"""Sphinx settings. `make docs` builds the manual offline, with warnings as errors."""

import sparsekit

project = "sparsekit"
release = version = sparsekit.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "matplotlib.sphinxext.plot_directive",
    "sphinx_gallery.gen_gallery",
]
# The gallery copies examples/ to gallery/, and performance.rst includes its own fragments.
exclude_patterns = ["_build", "examples", "performance/*.rst"]
default_role = "py:obj"
rst_prolog = ".. currentmodule:: sparsekit"

# The bridges are documented without their libraries.
autodoc_mock_imports = ["dask", "torch"]
autodoc_typehints = "none"  # the docstrings give the types, with shapes
autosummary_generate = False
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

plot_formats = ["svg"]
plot_html_show_formats = False
plot_html_show_source_link = False

sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = f"sparsekit {release}"
html_show_copyright = False
html_show_sourcelink = False
html_static_path = ["_static"]
html_css_files = ["tables.css"]
html_sidebars = {name: [] for name in ("architecture", "changelog", "performance")}
html_theme_options = {
    "header_links_before_dropdown": 7,
    "show_toc_level": 2,
    # Only long pages get a table of contents. The others need the width for their tables.
    "secondary_sidebar_items": {
        pages: ["page-toc"] for pages in ("reference/*", "architecture", "performance")
    },
}
