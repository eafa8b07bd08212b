"""The programs, files and counts that every job draws on."""

from dataclasses import dataclass, field
from pathlib import Path

from peer_llama_cpp import IkLlamaCpp, LlamaCpp
from peer_openvino import OpenVino
from processes import BenchError
from programs import Flags, Program, Quern
from targets import IK_LLAMA_CPP, LLAMA_CPP, MAIN, OPENVINO, QUERN
from work import Model, Work


@dataclass
class Lab:
    models: Path
    quern_path: Path
    threads: int
    rounds: int = 5
    chunks: int = 16
    shrink: int = 1
    main_family: str = MAIN
    text: Path | None = None
    peer_paths: dict[tuple[str, bool], Path] = field(default_factory=dict)  # by the name, and whether it is for AVX2
    trials: dict[tuple[object, ...], dict[Work, float]] = field(default_factory=dict)  # of flags, shared among rows

    def model(self, family: str, kind: str) -> Model:
        return Model(self.models, self.main_family if family == MAIN else family, kind)

    def quern(self, avx2: bool = False, flags: Flags = ()) -> Quern:
        return Quern(QUERN, self.quern_path, self.threads, flags + ("--isa", "avx2") * avx2)

    def peers(self, avx2: bool = False) -> list[Program]:
        kinds = {LLAMA_CPP: LlamaCpp, IK_LLAMA_CPP: IkLlamaCpp}
        paths = {name: path for (name, for_avx2), path in self.peer_paths.items() if for_avx2 == avx2}
        peers: list[Program] = [kind(name, paths[name], self.threads) for name, kind in kinds.items() if name in paths]
        return [*peers, self.openvino()] if OPENVINO in paths else peers

    def peer_path(self, name: str) -> Path:
        if (name, False) not in self.peer_paths:
            raise BenchError(f"it needs the path of {name}")
        return self.peer_paths[name, False]

    def llama_cpp(self) -> LlamaCpp:
        return LlamaCpp(LLAMA_CPP, self.peer_path(LLAMA_CPP), self.threads)

    def openvino(self) -> OpenVino:
        return OpenVino(OPENVINO, self.peer_path(OPENVINO), self.threads)
