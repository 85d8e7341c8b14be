"""Files that come in: CSV sheets, measurement CSVs, msTuner results and CANN banks."""
