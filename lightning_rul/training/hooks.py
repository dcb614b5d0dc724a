"""Hooks that still run when a subclass overrides them.

Lightning's own hooks do nothing, so its users override them without calling `super()`. Here that
would lose the network, its scores or its part of a checkpoint.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Hook = TypeVar("Hook", bound=Callable[..., Any])


def essential(hook: Hook) -> Hook:
    """Mark a method of an `EssentialHooks` class as one that must run."""

    @wraps(hook)
    def noted(self: "EssentialHooks", *args: Any, **kwargs: Any) -> Any:
        self.hooks_run.add(hook.__name__)
        return hook(self, *args, **kwargs)

    noted.is_essential = True  # type: ignore[attr-defined]
    return cast(Hook, noted)


class EssentialHooks:
    """An `essential` method runs after any override that has not called it."""

    hooks_run: set[str]

    def __init__(self) -> None:
        super().__init__()
        self.hooks_run = set()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for base in cls.__mro__[1:]:
            for name, hook in vars(base).items():
                if _is_essential(hook) and not _is_essential(getattr(cls, name)):
                    setattr(cls, name, _followed_by(getattr(cls, name), hook))


def _is_essential(member: object) -> bool:
    return getattr(member, "is_essential", False)


def _followed_by(override: Callable[..., Any], hook: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(override)
    def both(self: EssentialHooks, *args: Any, **kwargs: Any) -> Any:
        self.hooks_run.discard(hook.__name__)
        theirs = override(self, *args, **kwargs)
        if hook.__name__ in self.hooks_run:
            return theirs
        ours = hook(self, *args, **kwargs)
        if ours is None:
            return theirs
        # Only `configure_callbacks` gives anything: a list, or in an override also one callback.
        return [*ours, *(theirs if isinstance(theirs, list | tuple) else filter(None, [theirs]))]

    both.__name__ = hook.__name__
    both.is_essential = True  # type: ignore[attr-defined]
    return both
