"""Invented PyTorch/XLA results. The models have TorchBench's names, but no number was measured."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from data.generators.output import write

FIRST_NIGHT, DAY = 1_767_236_400, 86_400
# `xla` and `dynamo` of each backend.
BACKENDS = {
    "eager": (None, None),
    "inductor": (None, "inductor"),
    "openxla+dynamo": ("PJRT", "openxla"),
    "openxla+lazytensor": ("PJRT", None),
}
# Batch size, and seconds for an eager inference.
MODELS = {
    "BERT_pytorch": (16, 0.034),
    "dlrm": (2048, 0.004),
    "hf_GPT2": (4, 0.071),
    "hf_T5": (4, 0.120),
    "alexnet": (128, 0.009),
    "Background_Matting": (1, 0.045),
    "densenet121": (64, 0.052),
    "hf_Bart": (4, 0.058),
    "llama": (32, 0.016),
    "drq": (1, 0.002),
    "resnet50": (32, 0.027),
    "timm_vision_transformer": (32, 0.039),
}
TYPICAL_SPEEDUP = {"eager": 1.0, "inductor": 1.5, "openxla+dynamo": 1.4, "openxla+lazytensor": 0.9}
OUT_OF_MEMORY = (
    "Traceback (most recent call last):\n  (synthetic)\nRuntimeError: RESOURCE_EXHAUSTED: out of memory"
)


def record(
    model: str,
    backend: str,
    times: list[float] | None = None,
    *,
    metrics: dict | None = None,
    timestamp: float | None = FIRST_NIGHT,
    verification_code: str = "VERIFIER_SKIPPED",
    **experiment: object,
) -> dict:
    """A record as the runner writes it. `times` are its `total_time`, and `metrics` any others."""
    xla, dynamo = BACKENDS[backend]
    settings = {"accelerator": "cuda", "accelerator_model": "Synthetic GPU", "xla": xla, "xla_flags": None}
    settings |= {"dynamo": dynamo, "torch_xla2": None, "test": "eval", "batch_size": 8}
    return {
        "model": {"suite_name": "torchbench", "model_name": model},
        "experiment": settings | experiment,
        "repeat": len(times or []) or 10,
        "iterations_per_run": 1,
        "metrics": ({"total_time": times, "per_iter_time": times} if times else {}) | (metrics or {}),
        **({} if timestamp is None else {"timestamp": timestamp}),
        "verification_code": verification_code,
    }


def write_results(path: Path, records: Iterable[dict]) -> Path:
    """Write JSON Lines, gzipped if the name ends in `.gz`."""
    return write(path, "".join(json.dumps(each) + "\n" for each in records))


def nightly_records(nights: int, seed: int = 7) -> Iterator[dict]:
    """Twelve models on four backends, for inference and training.

    Planted: XLA+Dynamo gets 15% faster on the sixth night; on XLA, dlrm compiles twice and hf_Bart three
    times; hf_T5 runs out of memory in training from the ninth night; drq is skipped; llama's output is wrong.
    """
    random = np.random.default_rng(seed)
    cases = [(model, test, backend) for model in MODELS for test in ("eval", "train") for backend in BACKENDS]
    luck = random.lognormal(0, 0.22, (len(cases), 2))
    for night in range(nights):
        for (model, test, backend), (speed, compiling) in zip(cases, luck, strict=True):
            batch_size, eager = MODELS[model]
            on_xla = backend.startswith("openxla")
            steady = eager * (3 if test == "train" else 1)
            compile_time = (
                0.4 if backend == "eager" else (8 + 250 * steady) * compiling**2 * (0.6 if on_xla else 1)
            )
            steady /= 1 if backend == "eager" else TYPICAL_SPEEDUP[backend] * speed
            steady /= 1.15 if backend == "openxla+dynamo" and night >= 5 else 1
            times = steady * random.lognormal(0, 0.01) * random.lognormal(0, 0.02, 10)
            compilations = np.zeros(10)
            rounds = {"dlrm": 2, "hf_Bart": 3}.get(model, 1) if on_xla else 1
            compilations[:rounds] = compile_time * 0.15 ** np.arange(rounds)
            given = {"timestamp": FIRST_NIGHT + night * DAY, "test": test, "batch_size": batch_size}
            if (model, test) == ("drq", "train") and on_xla:
                yield record(model, backend, metrics={"error": "SKIP"}, **given | {"batch_size": None})
            elif (model, test, backend) == ("hf_T5", "train", "openxla+dynamo") and night >= 8:
                yield record(model, backend, metrics={"error": OUT_OF_MEMORY}, **given | {"batch_size": None})
            elif (model, test, backend) == ("llama", "eval", "openxla+lazytensor"):
                yield record(model, backend, verification_code="FAIL", **given)
            else:
                counters = {
                    "trace_per_iter_time": (0.3 * times + 0.2 * compilations).round(6).tolist(),
                    "xla_CompileTime_time_s": (0.8 * compilations).round(6).tolist(),
                    "xla_CompileTime_number": (compilations > 0).astype(int).tolist(),
                }
                total = (times + compilations).round(6).tolist()
                yield record(model, backend, total, metrics=counters if on_xla else None, **given)


def write_demo(data_folder: Path) -> None:
    write_results(data_folder / "xla" / "synthetic_nightly.jsonl.gz", nightly_records(10))
