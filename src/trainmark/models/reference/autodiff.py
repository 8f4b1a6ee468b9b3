"""Just enough reverse-mode differentiation for layers to be written as their formulas."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from trainmark.models.weights import Array

_serials = itertools.count()


class Value:
    """An array that remembers its sources, each with the map from its own gradient to theirs."""

    def __init__(self, data: Any, *sources: tuple[Value, Callable[[Array], Array]]) -> None:
        self.data: Array = np.asarray(data, np.float64)
        self.shape: tuple[int, ...] = self.data.shape
        self.sources = sources
        self.serial = next(_serials)

    def __add__(self, other: Value | float) -> Value:
        other = _as_value(other)
        return Value(self.data + other.data, (self, lambda g: g), (other, lambda g: g))

    def __sub__(self, other: Value | float) -> Value:
        return self + other * -1.0

    def __mul__(self, other: Value | float) -> Value:
        other = _as_value(other)
        return Value(
            self.data * other.data,
            (self, lambda g: g * other.data),
            (other, lambda g: g * self.data),
        )

    def __pow__(self, power: float) -> Value:
        return Value(self.data**power, (self, lambda g: g * power * self.data ** (power - 1)))

    def __matmul__(self, other: Value) -> Value:
        return Value(
            self.data @ other.data,
            (self, lambda g: g @ other.data.swapaxes(-1, -2)),
            (other, lambda g: self.data.swapaxes(-1, -2) @ g),
        )

    def __getitem__(self, index: Any) -> Value:
        parts = index if isinstance(index, tuple) else (index,)

        def scatter(gradient: Array) -> Array:
            whole = np.zeros(self.shape)
            if any(isinstance(part, np.ndarray) for part in parts):
                np.add.at(whole, index, gradient)  # An array may name one place twice.
            else:
                whole[index] = gradient
            return whole

        return Value(self.data[index], (self, scatter))

    def reshape(self, *shape: int) -> Value:
        return Value(self.data.reshape(shape), (self, lambda g: g.reshape(self.shape)))

    def swap(self, first: int, second: int) -> Value:
        return Value(self.data.swapaxes(first, second), (self, lambda g: g.swapaxes(first, second)))

    def pad(self, widths: list[tuple[int, int]], fill: float = 0.0) -> Value:
        inner = tuple(
            slice(before, before + size)
            for (before, _), size in zip(widths, self.shape, strict=True)
        )
        return Value(np.pad(self.data, widths, constant_values=fill), (self, lambda g: g[inner]))

    def sum(self, axis: int | tuple[int, ...] | None = None) -> Value:
        """Keeps the summed axes, with length 1."""
        total = self.data.sum(axis, keepdims=True)
        return Value(total, (self, lambda g: np.broadcast_to(g, self.shape)))

    def mean(self, axis: int | tuple[int, ...] | None = None) -> Value:
        total = self.sum(axis)
        return total * (total.data.size / self.data.size)

    def exp(self) -> Value:
        result = np.exp(self.data)
        return Value(result, (self, lambda g: g * result))

    def log(self) -> Value:
        return Value(np.log(self.data), (self, lambda g: g / self.data))

    def tanh(self) -> Value:
        result = np.tanh(self.data)
        return Value(result, (self, lambda g: g * (1 - result**2)))

    def erf(self) -> Value:
        slope = 2 / math.sqrt(math.pi) * np.exp(-(self.data**2))
        return Value(np.vectorize(math.erf)(self.data), (self, lambda g: g * slope))

    def maximum(self, other: Value | float) -> Value:
        """A tie goes to `self`."""
        other = _as_value(other)
        wins = self.data >= other.data
        larger = np.where(wins, self.data, other.data)
        return Value(larger, (self, lambda g: g * wins), (other, lambda g: g * ~wins))


def stack(values: list[Value], axis: int) -> Value:
    def part(index: int) -> Callable[[Array], Array]:
        return lambda gradient: gradient.take(index, axis)

    sources = [(value, part(index)) for index, value in enumerate(values)]
    return Value(np.stack([value.data for value in values], axis), *sources)


def join(first: Value, second: Value, axis: int) -> Value:
    def half(index: int) -> Callable[[Array], Array]:
        return lambda gradient: np.split(gradient, [first.shape[axis]], axis)[index]

    return Value(
        np.concatenate([first.data, second.data], axis), (first, half(0)), (second, half(1))
    )


def gradients(loss: Value, leaves: dict[str, Value]) -> dict[str, Array]:
    reached, unvisited = {loss}, [loss]
    while unvisited:
        new = {source for source, _ in unvisited.pop().sources} - reached
        reached |= new
        unvisited += new
    found: dict[Value, Array] = {loss: np.ones(loss.shape)}
    # A value is always younger than its sources.
    for value in sorted(reached, key=lambda value: -value.serial):
        if value.sources:
            gradient = found.pop(value)
            for source, pull in value.sources:
                share = _unbroadcast(pull(gradient), source.shape)
                found[source] = found[source] + share if source in found else share
    return {name: found[leaf] for name, leaf in leaves.items()}


def _unbroadcast(gradient: Array, shape: tuple[int, ...]) -> Array:
    if gradient.shape == shape:
        return gradient
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    spread = tuple(axis for axis, size in enumerate(padded) if size == 1)
    summed: Array = gradient.sum(spread).reshape(shape)
    return summed


def _as_value(operand: Value | float) -> Value:
    return operand if isinstance(operand, Value) else Value(operand)
