"""Programs that use jaxops on real images. Run them as `python -m examples.NAME`."""
