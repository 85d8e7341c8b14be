"""Other tools' results in: measurement CSVs, msTuner's results and CANN's banks."""

from tuner.imports.importing import Imported, import_files

__all__ = ["Imported", "import_files"]
