"""A SoC's results in other tools' formats. Each module has `export(db, soc, path, ...) -> Report`."""
