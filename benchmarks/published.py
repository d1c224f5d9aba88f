"""The published models that the benchmarks fetch."""

from __future__ import annotations

from pathlib import Path

PUBLISHED = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}


def fetch(*names: str) -> dict[str, Path]:
    """These published models, or else all."""
    from huggingface_hub import hf_hub_download

    return {name: Path(hf_hub_download(*PUBLISHED[name])) for name in names or PUBLISHED}
