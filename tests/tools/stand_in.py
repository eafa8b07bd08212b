"""Plays quern, llama-bench, llama-batched-bench or llama-cli, by the name that it is called by.

settings.json beside it gives the speeds. What it is asked to do goes into the file `log` of the folder above.
"""

import itertools
import json
import math
import signal
import sys
from pathlib import Path

PATH = Path(sys.argv[0])
SETTINGS = json.loads((PATH.parent / "settings.json").read_text())
FLAGS = [" ".join(pair) for pair in itertools.pairwise(sys.argv)]


def option(name, default=None):
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else default


def counts(name, default="0"):
    return [int(count) for count in option(name, default).split(",")]


def speed(kind):
    """A setting such as "pp -fa 0" is the factor that a flag brings."""
    return SETTINGS[kind] * math.prod(SETTINGS.get(f"{kind} {flag}", 1) for flag in FLAGS)


def note(event):
    with (PATH.parent.parent / "log").open("a") as log:
        print(PATH.parent.name, Path(option("-m", "")).stem, event, file=log)


def bench():
    note("start")
    tests = [(prompt, 0) for prompt in counts("-p")] + [(0, steps) for steps in counts("-n") if steps]
    print("[")
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT])
    for turn, (threads, depth) in enumerate(itertools.product(counts("-t"), counts("-d"))):
        if turn > 0 and not SETTINGS.get("hurries"):
            signal.sigwait([signal.SIGCONT])  # a warm-up that lasts until the pause is over
        for prompt, steps in tests:
            note(f"pp{prompt}" if prompt else f"tg{steps}")
            row = {"n_prompt": prompt, "n_gen": steps, "n_depth": depth, "n_parallel": int(option("-np", 1))}
            row |= {"n_threads": threads, "samples_ts": [speed("pp" if prompt else "tg")]}
            print(json.dumps(row | SETTINGS.get("row", {}), indent=2), end=",\n", flush=True)


def profile():
    """A step reads 1 GB of weights, 1 MB for each position, and the gigabytes of `ops`."""
    steps = int(option("-n"))
    rows = ["op,device_ms,gb_per_s,gflop_per_s", f"linear,1000,{steps},0", "embed,1000,5,0"]
    rows += [f"{op},1000,{steps * gigabytes},0" for op, gigabytes in SETTINGS.get("ops", {}).items()]
    Path(option("--profile")).write_text("\n".join([*rows, f"attention,1,{steps * (steps + 1) / 2},0"]))


def limits():
    rates = {"gb_per_s": 40, "int8_gop_per_s": 900, "bf16_gflop_per_s": 400, "gflop_per_s": 200}
    print(json.dumps({"description": "A processor", "kernels": "avx2", "threads": 2, **rates}))


def generate():
    """Time and state grow with the prompt by `growth`."""
    prompt = len(option("-p"))
    cost = 1 + SETTINGS.get("growth", 0) * prompt
    stats = {"prompt_tokens": prompt, "generated_tokens": int(option("-n")), "next_token_ms": 30 * cost}
    Path(option("--stats")).write_text(json.dumps(stats | {"state_bytes": 2**20 * cost} | SETTINGS.get("stats", {})))


def batched():
    print("|    PP |     TG |    B |   N_KV |   T_PP s | S_PP t/s |   T_TG s | S_TG t/s |      T s |    S t/s |")
    print(f"|     1 | {option('-ntg')} | {option('-npl')} | 520 | 0.1 | 80.00 | 5.0 | {speed('tg')} | 5.1 | 7.0 |")


def complete():
    Path("main.log").touch()
    saved = Path(option("--prompt-cache"))
    new = len(option("-p")) - (len(saved.read_text()) if saved.exists() and not SETTINGS.get("forgets") else 0)
    if "--prompt-cache-ro" not in sys.argv:
        note("fill")
        saved.write_text(option("-p"))
    steps = int(option("-n")) - 1
    print(f"main: prompt eval time = {1000 * new / speed('pp')} ms / {new} tokens", file=sys.stderr)
    print(f"main:        eval time = {1000 * steps / speed('tg')} ms / {steps + 1} tokens", file=sys.stderr)


if "failure" in SETTINGS:
    sys.exit(SETTINGS["failure"])
elif SETTINGS.get("refuses") in FLAGS:
    sys.exit("a flag is not supported")
elif sys.argv[1] == "run":
    generate()
elif PATH.name == "llama-batched-bench":
    batched()
elif PATH.name == "llama-cli":
    complete()
elif "--perf" in sys.argv:
    limits()
elif "--profile" in sys.argv:
    profile()
else:
    bench()
