"""Faults that the user can mend. The command line exits with 2 on them, and the service answers 422."""


class InputError(ValueError):
    """Bad input. The message names the cause and is fit to show as it is."""


class FieldError(InputError):
    """Bad input that one option, query parameter or column is to blame for."""

    def __init__(self, field: str, reason: str) -> None:
        super().__init__(field, reason)
        self.field = field
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.field}: {self.reason}"
