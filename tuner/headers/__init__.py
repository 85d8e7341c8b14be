"""The C++ header of `export cpp`: `plan` decides what it answers, and `render` writes that as tables."""
