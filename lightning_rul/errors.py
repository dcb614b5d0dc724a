"""The error that a user can fix, and the warning that one should heed."""


class UserError(ValueError):
    """A mistake in the input. The message names the cause and the fix, and needs no traceback."""


def require(condition: object, message: str) -> None:
    """Raise a `UserError` with `message` unless `condition` holds."""
    if not condition:
        raise UserError(message)


class DoubtfulScores(UserWarning):
    """Scores were taken, but on data that the model was not made for."""
