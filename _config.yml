title: Millimetre-wave MIMO
author: The mmbook contributors
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [_build, .venv, .git, ".*_cache", build, data, tests, "**.ipynb_checkpoints"]
execute:
  # `make book` executes the chapters in place first. The execution cache is no use here: it
  # ignores changes to the library, and would serve stale numbers.
  execute_notebooks: "off"
  stderr_output: remove
parse:
  myst_enable_extensions: [amsmath, colon_fence, dollarmath]
sphinx:
  extra_extensions: [sphinx.ext.autodoc, sphinx.ext.napoleon, sphinx-mathjax-offline]
  local_extensions: {pages: book/_tools}
  recursive_update: true
  config:
    html_theme_options:
      navbar_persistent: []
    html_static_path: [book/_static]
    html_css_files: [book.css]
    html_js_files: [book.js]
    myst_heading_anchors: 3
    default_role: py:obj
    autodoc_typehints: none
    napoleon_use_param: false  # Arguments that share a description are listed together.
    autodoc_member_order: bysource
    napoleon_use_rtype: false
