"""A recording for the fault tests."""

import io
import math
import wave
from array import array


def wav(rate: int = 16000, seconds: float = 1) -> bytes:
    """A tone that comes and goes as syllables do."""
    times = (index / rate for index in range(int(rate * seconds)))
    samples = array("h", [int(9000 * math.sin(2 * math.pi * 300 * at) * (at % 0.25 < 0.15)) for at in times])
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(samples)
    return buffer.getvalue()
