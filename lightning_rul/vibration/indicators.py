"""The features of a signal: its level, shape, spectrum and envelope."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from scipy import signal, stats

from lightning_rul.errors import require

BANDS = 16
# As a share of the sample rate. Below it lie the shaft's orders, which would drown the impacts.
ENVELOPE_FROM = 1 / 16
FILTER_ORDER = 4
SLIP = 0.02  # rolling elements slip, so a fault's line lies this near its computed frequency

Features = dict[str, np.ndarray]  # [N] for each name


@dataclass(frozen=True)
class Indicators:
    """Computes features from each signal alone. All frequencies are in Hz."""

    sample_rate: float
    bands: int | Sequence[float] = BANDS  # how many of equal width, or their edges
    envelope_band: tuple[float, float] | None = None
    fault_frequencies: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(0 < self.sample_rate < math.inf, "--sample_rate must be above 0, in Hz.")
        require(not isinstance(self.bands, int) or self.bands > 0, "--bands must be at least 1.")
        self._require_edges("bands", self.edges)
        if self.envelope_band:
            self._require_edges("envelope_band", self.envelope_band)
            require(self.envelope_band[0] > 0, "--envelope_band must start above 0 Hz.")
        require(
            all(0 < frequency < self.nyquist for frequency in self.fault_frequencies.values()),
            f"--fault_frequencies must lie between 0 and {self.nyquist:g} Hz.",
        )

    @property
    def nyquist(self) -> float:
        """The highest frequency that the samples can show."""
        return self.sample_rate / 2

    @property
    def edges(self) -> Sequence[float]:
        """Where the bands begin and end."""
        if isinstance(self.bands, int):
            return np.linspace(0, self.nyquist, self.bands + 1).tolist()
        return self.bands

    def __call__(self, signals: np.ndarray) -> Features:
        """The features of `signals` [N, samples], which are finite and not constant."""
        mean = signals.mean(axis=1)
        # A sensor's offset, or gravity, is not vibration.
        centred = signals - mean[:, None]
        return {
            "mean": mean,
            **_level_and_shape(centred),
            **self._spectrum(centred),
            **self._envelope(centred),
        }

    def _spectrum(self, centred: np.ndarray) -> Features:
        frequency, power = self._power(centred)
        features = {
            "centroid_hz": (power * frequency).sum(axis=1) / power.sum(axis=1),
            "entropy": stats.entropy(power[:, 1:], axis=1) / np.log(len(frequency) - 1),
        }
        resolution = frequency[1]
        for low, high in pairwise(self.edges):
            # The margin keeps a line on an edge in the lower band, however it was rounded.
            first, stop = np.searchsorted(frequency - 1e-6 * resolution, [low, high])
            band = power[:, first:stop]
            level = np.sqrt(band.sum(axis=1)) if band.size else np.full(len(power), np.nan)
            features[f"band_{low:g}_{high:g}hz"] = level
        return features

    def _envelope(self, centred: np.ndarray) -> Features:
        envelope = np.abs(signal.hilbert(signal.sosfiltfilt(self._filter(), centred)))
        mean = envelope.mean(axis=1)
        swing = envelope - mean[:, None]
        frequency, power = self._power(swing)
        amplitude = np.sqrt(2 * power)
        features = {
            "envelope_mean": mean,
            "envelope_std": swing.std(axis=1),
            "envelope_kurtosis": _kurtosis(swing),
            "envelope_line": amplitude.max(axis=1),
            "envelope_line_hz": frequency[amplitude.argmax(axis=1)],
        }
        resolution = frequency[1]
        for name, expected in self.fault_frequencies.items():
            near = np.abs(frequency - expected) <= max(SLIP * expected, resolution)
            features[f"fault_{name}"] = amplitude[:, near].max(axis=1)
        return features

    def _power(self, centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The frequencies and the power at each. Without a taper, it adds up to the variance."""
        return signal.periodogram(centred, self.sample_rate, detrend=False, scaling="spectrum")

    def _filter(self) -> np.ndarray:
        low, high = self.envelope_band or (ENVELOPE_FROM * self.sample_rate, self.nyquist)
        edges, kind = ([low, high], "bandpass") if high < self.nyquist else (low, "highpass")
        return signal.butter(FILTER_ORDER, edges, kind, fs=self.sample_rate, output="sos")

    def _require_edges(self, option: str, edges: Sequence[float]) -> None:
        rises = len(edges) > 1 and all(low < high for low, high in pairwise(edges))
        require(
            rises and edges[0] >= 0 and edges[-1] <= self.nyquist,
            f"--{option} takes rising frequencies from 0 to {self.nyquist:g} Hz, half the sample "
            f"rate, such as [{self.nyquist / 4:g},{self.nyquist / 2:g}].",
        )


def _level_and_shape(centred: np.ndarray) -> Features:
    size = np.abs(centred)
    rms = centred.std(axis=1)
    peak = size.max(axis=1)
    mean_size = size.mean(axis=1)
    return {
        "rms": rms,
        "peak": peak,
        "peak_to_peak": np.ptp(centred, axis=1),
        "skewness": (np.square(centred) * centred).mean(axis=1) / rms**3,
        "kurtosis": _kurtosis(centred),
        "crest_factor": peak / rms,
        "shape_factor": rms / mean_size,
        "impulse_factor": peak / mean_size,
    }


def _kurtosis(centred: np.ndarray) -> np.ndarray:
    # SciPy's takes several times as long, for checks that these signals have passed.
    squares = np.square(centred)
    return np.square(squares).mean(axis=1) / squares.mean(axis=1) ** 2
