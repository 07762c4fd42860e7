# ruff: noqa: F821  (lit defines `config`)
# Marks this folder as a test suite; lit.site.cfg.py.in configures it.
config.name = "Meshwright-Unit"
