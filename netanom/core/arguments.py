"""Checking the types of the arguments of public functions, so that a wrong one gets a clear error."""

import functools
import inspect
import numbers
import os
import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, TypeVar

from netanom.core.errors import InputError

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")


class _Expected(NamedTuple):
    """What passes for an annotated type, and how a message calls it."""

    accepted: Any
    description: str


# Wider than the annotations, so that NumPy's numbers pass for numbers and an array passes for a list.
_EXPECTED: dict[Any, _Expected] = {
    str: _Expected(str, "text"),
    int: _Expected(numbers.Integral, "a whole number"),
    float: _Expected(numbers.Real, "a number"),
    Path: _Expected(os.PathLike, "a path"),
    Callable: _Expected(Callable, "a function"),
    types.NoneType: _Expected(types.NoneType, "None"),
    **dict.fromkeys([dict, Mapping], _Expected(Mapping, "a dictionary")),
    **dict.fromkeys([list, tuple, Sequence, Collection, Iterable], _Expected(Iterable, "a list")),
}


def checked(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Make a function raise `InputError` for an argument that is not of its annotated type.

    Only the outer type is checked, and no argument is converted. `Any`, protocols, arrays and annotations in quotes
    let everything pass.

    >>> @checked
    ... def sample(size: int | None = None): ...
    >>> sample("3")
    Traceback (most recent call last):
    netanom.core.errors.InputError: sample(): size must be a whole number or None, but it is of the type str.
    """
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checking(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Returned:
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{function.__name__}(): {error}") from None
        for name, value in given.items():
            parameter = signature.parameters[name]
            if parameter.kind is parameter.VAR_POSITIONAL:
                for item in value:
                    _check(item, parameter.annotation, f"{function.__name__}(): each of {name}")
            elif parameter.kind is not parameter.VAR_KEYWORD:
                _check(value, parameter.annotation, f"{function.__name__}(): {name}")
        return function(*args, **kwargs)

    return checking


def alternatives(annotation: Any) -> list[Any]:
    """List the outer types that an annotation allows, and the values of a `Literal` in it.

    >>> alternatives(typing.Literal["all"] | tuple[str, ...])
    ['all', <class 'tuple'>]
    """
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin is typing.Annotated:
        return alternatives(arguments[0])
    if origin is typing.Literal:
        return list(arguments)
    if origin in (typing.Union, types.UnionType):
        return [each for argument in arguments for each in alternatives(argument)]
    return [origin or annotation]


def _check(value: object, annotation: Any, subject: str) -> None:
    """Raise an `InputError` about `subject` unless the value fits one alternative of the annotation."""
    if isinstance(annotation, str):
        return
    descriptions = []
    for allowed in alternatives(annotation):
        if allowed is bool:
            if isinstance(value, numbers.Integral) or type(value).__name__ == "bool":  # NumPy has a bool of its own.
                return
            descriptions.append("True or False")
            continue
        expected = _expected(allowed)
        if expected is None or isinstance(value, expected.accepted):
            return
        descriptions.append(expected.description)
    choices = " or ".join(dict.fromkeys(descriptions))
    raise InputError(f"{subject} must be {choices}, but it is of the type {type(value).__name__}.")


def _expected(allowed: Any) -> _Expected | None:
    """Return what passes for one alternative of an annotation, or None if that cannot be checked."""
    if isinstance(allowed, str):  # A value of a `Literal`. The function itself knows best how to refuse another word.
        return _EXPECTED[str]
    if allowed in _EXPECTED:
        return _EXPECTED[allowed]
    if not isinstance(allowed, type) or allowed in (Any, inspect.Parameter.empty):
        return None
    if typing.Protocol in allowed.__bases__ or allowed.__module__ == "numpy":
        return None
    return _Expected(allowed, f"a {allowed.__name__}")
