"""What a program is asked to do: a test, on a model."""

from dataclasses import dataclass, replace
from pathlib import Path

PERPLEXITY_CONTEXT = 512
WARM_UP_TOKENS = 16
SCAN_STATES, SCAN_CHANNELS = 16, 1536  # of the scan that `quern ops --perf` times


@dataclass(frozen=True)
class Work:
    """One of llama-bench's tests: a prompt or a generation, after `depth` tokens that are not timed."""

    prompt: int = 0
    generation: int = 0
    depth: int = 0
    sequences: int = 1

    @property
    def name(self) -> str:
        name = f"pp{self.prompt}" if self.prompt else f"tg{self.generation}"
        return name + f" @ d{self.depth}" * (self.depth > 0) + f" x {self.sequences}" * (self.sequences > 1)

    def shrunk(self, divisor: int) -> "Work":
        def share(count: int) -> int:
            return count and max(count // divisor, 2)

        return replace(self, prompt=share(self.prompt), generation=share(self.generation), depth=share(self.depth))


@dataclass(frozen=True)
class Model:
    """The forms of one model that the programs read. They lie side by side in `folder`."""

    folder: Path
    family: str
    type: str

    @property
    def name(self) -> str:
        return f"{self.family}-{self.type}"

    @property
    def gguf(self) -> Path:
        return self.folder / f"{self.name}.gguf"

    @property
    def for_quern(self) -> Path:
        """BF16 comes straight from the Hugging Face folder."""
        return self.folder / self.family if self.type == "BF16" else self.gguf

    @property
    def for_openvino(self) -> Path:
        return self.folder / f"{self.name}-openvino"


def digits(count: int) -> str:
    """A prompt of `count` tokens, since the benchmarks' tokenizers make a token of each digit."""
    return ("0123456789" * count)[:count]


def read_into_page_cache(path: Path) -> None:
    buffer = bytearray(1 << 20)
    for file in sorted(path.glob("*.safetensors")) + sorted(path.glob("*.bin")) if path.is_dir() else [path]:
        with file.open("rb", buffering=0) as source:
            while source.readinto(buffer):
                pass
