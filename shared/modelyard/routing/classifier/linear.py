"""The trained linear models: their file, and the weighted sums that they compute.

The file is one line of JSON, naming the outputs and the signals, then one byte for each signal
and output. It is compressed, which also keeps git from mistaking it for text.
"""

import json
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Self

from modelyard.routing.classifier.signals import Signals

SHIPPED_FILE = Path(__file__).with_name("weights.bin")
ZERO = 128

_LANE_BYTES = 4
_VALUE_STEPS = 4096


@dataclass(frozen=True)
class LinearModel:
    """Several outputs over one set of signals. A weight is (byte - ZERO) x its output's scale."""

    outputs: Sequence[str]
    biases: Sequence[float]
    scales: Sequence[float]
    rows: dict[str, int]
    table: bytes

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        line, _, table = zlib.decompress(data).partition(b"\n")
        header = json.loads(line)
        rows = {signal: row for row, signal in enumerate(header.pop("signals"))}
        return cls(**header, rows=rows, table=table)

    def to_bytes(self) -> bytes:
        header = {
            "outputs": self.outputs,
            "biases": self.biases,
            "scales": self.scales,
            "signals": list(self.rows),
        }
        line = json.dumps(header, ensure_ascii=False, separators=(",", ":"))
        return zlib.compress(line.encode() + b"\n" + self.table)

    def predict(self, signals: Signals) -> dict[str, float]:
        # A row is read as one long integer with a lane for each output, so one addition serves
        # every output. That is faster than a loop, and needs no numpy.
        lanes = self._lanes
        size = len(self.outputs) * _LANE_BYTES
        packed = zeros = 0
        for value, names in signals:
            starts = [self.rows[name] * size for name in names if name in self.rows]
            steps = round(value * _VALUE_STEPS)
            packed += steps * sum(
                [int.from_bytes(lanes[at : at + size], "little") for at in starts]
            )
            zeros += steps * len(starts) * ZERO
        totals = struct.unpack(f"<{len(self.outputs)}I", packed.to_bytes(size, "little"))
        return {
            output: self.biases[i] + self.scales[i] * (totals[i] - zeros) / _VALUE_STEPS
            for i, output in enumerate(self.outputs)
        }

    def pull(self, signals: Signals, output: str) -> float:
        """How far these signals move one output."""
        width = len(self.outputs)
        column = self.outputs.index(output)
        return self.scales[column] * sum(
            value * (self.table[self.rows[name] * width + column] - ZERO)
            for value, names in signals
            for name in names
            if name in self.rows
        )

    @cached_property
    def _lanes(self) -> bytes:
        lanes = bytearray(len(self.table) * _LANE_BYTES)
        lanes[::_LANE_BYTES] = self.table
        return bytes(lanes)


@cache
def shipped_model() -> LinearModel:
    return LinearModel.from_bytes(SHIPPED_FILE.read_bytes())
