"""One module for each page, with the forms and downloads that belong to it."""
