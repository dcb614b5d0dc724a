"""The error that a user can fix."""


class UserError(ValueError):
    """A mistake in the input. The message names the cause and the fix, and needs no traceback."""


def require(condition: object, message: str) -> None:
    """Raise a `UserError` with `message` unless `condition` holds."""
    if not condition:
        raise UserError(message)
