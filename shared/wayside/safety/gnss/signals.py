"""A GPS L1 C/A signal in noise and interference, and its time-frequency image.

Samples are complex, centred on the intermediate frequency, in units of the noise's amplitude.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft, signal

from wayside.safety.progress import Progress, quiet

CLASSES = ("none", "CWI", "SCWI", "LFI", "pulsed")

# From the paper. The signal's -160 dBW only sets the scale: every other power is a ratio to it.
CARRIER_TO_NOISE_DB_HZ = 45.0
JAMMER_TO_SIGNAL_DB = (-5.0, 50.0)
CENTRE_HZ = {"CWI": (3.8e6, 4.2e6), "SCWI": (3.8e6, 4.5e6), "LFI": (4.1e6, 4.5e6), "pulsed": (3.8e6, 4.5e6)}

# Ours, where the paper's open pages are silent.
INTERMEDIATE_HZ = 4.092e6
SAMPLE_RATE_HZ = 2.046e6
SAMPLES = 4096
INFERRED = (
    "The paper names three classes (CWI, SCWI, LFI); no interference and a pulsed tone are ours.",
    "CWI is a steady tone, SCWI a tone swept sinusoidally, LFI a sawtooth chirp; sweep widths "
    "(0.2 to 1 MHz), periods (0.3 to 1 ms) and duty cycles (20 to 50 %) are ours.",
    "The paper's SNR of 45 dB is read as a C/N0 of 45 dB-Hz, which buries the weakest jammers in noise.",
    "Inputs are one-channel spectrograms of 2 ms of a 2.046 MHz band around 4.092 MHz.",
    "The network's max-pooling, by 4 and by 2, is deduced from the paper's layer sizes.",
    "The ten events are independent and joined by one OR gate.",
)

_CHIP_RATE_HZ = 1.023e6
_WINDOW = 64
_TIME = np.arange(SAMPLES) / SAMPLE_RATE_HZ
_SIGNAL_POWER = 10 ** (CARRIER_TO_NOISE_DB_HZ / 10) / SAMPLE_RATE_HZ

Samples = NDArray[np.complex128]


def simulate(
    count: int, side: int, random: np.random.Generator, progress: Progress = quiet
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Images (count, 1, side, side) and their classes. Classes are drawn too: a bound needs i.i.d. data."""
    labels = random.integers(len(CLASSES), size=count)
    images = np.empty((count, 1, side, side), np.uint8)
    for index, label in enumerate(labels):
        samples = received(CLASSES[label], random.uniform(*JAMMER_TO_SIGNAL_DB), random)
        images[index, 0] = spectrogram(samples, side)
        progress(index + 1, count)
    return images, labels


def received(kind: str, jammer_to_signal_db: float, random: np.random.Generator) -> Samples:
    noise = random.normal(scale=math.sqrt(0.5), size=2 * SAMPLES).view(np.complex128)
    chips = (_TIME * _CHIP_RATE_HZ + random.uniform(0, 1023)).astype(int) % 1023
    satellite = coarse_code()[chips] * _tone(np.full(SAMPLES, random.uniform(-5e3, 5e3)), random)
    jammer = 0 if kind == "none" else 10 ** (jammer_to_signal_db / 20) * _interference(kind, random)
    return np.asarray(noise + math.sqrt(_SIGNAL_POWER) * (satellite + jammer))


def spectrogram(samples: Samples, side: int) -> NDArray[np.uint8]:
    """Amplitude by frequency (rows) and time, scaled by the image's own peak and by nothing else."""
    # A small image averages the cells of a finer one, so that no part of the record is left out.
    finer = math.ceil(_WINDOW / side)
    starts = np.linspace(0, SAMPLES - _WINDOW, side * finer).astype(int)
    frames = samples[starts[:, None] + np.arange(_WINDOW)] * _window()
    power = np.abs(fft.fftshift(fft.fft(frames, side * finer), axes=1)).T ** 2
    amplitude = np.sqrt(power.reshape(side, finer, side, finer).mean((1, 3)))
    return np.asarray(np.rint(255 * amplitude / amplitude.max()), np.uint8)


@cache
def coarse_code() -> NDArray[np.int64]:
    """The 1,023 chips of satellite 1 as +1 and -1: two shift registers, the second tapped at 2 and 6."""
    first, second, chips = [1] * 10, [1] * 10, []
    for _ in range(1023):
        chips.append(first[9] ^ second[1] ^ second[5])
        first = [first[2] ^ first[9], *first[:9]]
        second = [sum(second[tap - 1] for tap in (2, 3, 6, 8, 9, 10)) % 2, *second[:9]]
    return np.where(chips, -1, 1)


@cache
def _window() -> NDArray[np.float64]:
    return signal.windows.tukey(_WINDOW, 0.25)


def _interference(kind: str, random: np.random.Generator) -> Samples:
    """Of unit power while it is on."""
    frequency = np.full(SAMPLES, random.uniform(*CENTRE_HZ[kind]) - INTERMEDIATE_HZ)
    cycle = (_TIME / random.uniform(0.3e-3, 1e-3) + random.random()) % 1
    width = random.uniform(0.2e6, 1e6)
    if kind == "SCWI":
        frequency += width / 2 * np.sin(2 * np.pi * cycle)
    elif kind == "LFI":
        frequency += width * (cycle - 0.5)
    tone = _tone(frequency, random)
    return tone * (cycle < random.uniform(0.2, 0.5)) if kind == "pulsed" else tone


def _tone(frequency: NDArray[np.float64], random: np.random.Generator) -> Samples:
    return np.asarray(np.exp(2j * np.pi * (np.cumsum(frequency) / SAMPLE_RATE_HZ + random.random())))
