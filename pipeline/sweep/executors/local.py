"""The cards that `gpus=` names."""

import os
import re

from pipeline.devices import nvml
from pipeline.errors import UsageError
from pipeline.sweep.gpu_runner import GpuRunner


def choose_cards(gpus: str) -> list[str]:
    """Each as a value for CUDA_VISIBLE_DEVICES. Where that is set already, numbers count within it."""
    visible = [card.strip() for card in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if card.strip()]
    if "CUDA_VISIBLE_DEVICES" in os.environ and not visible:
        return [""]
    if gpus == "all":
        return visible or [str(index) for index in range(nvml.card_count() or 1)]
    cards = []
    for word in re.findall(r"[^][,'\s]+", gpus) or [gpus]:
        if not re.fullmatch(r"\d+|(GPU|MIG)-[\w-]+", word):
            raise UsageError(f"gpus={gpus} names no cards. Write it like gpus=0,1 or gpus=all.")
        if word.isdigit() and visible and int(word) >= len(visible):
            raise UsageError(f"gpus={gpus}, but CUDA_VISIBLE_DEVICES shows only {len(visible)}. Count from 0 in it.")
        cards.append(visible[int(word)] if word.isdigit() and visible else word)
    if len(set(cards)) < len(cards):
        raise UsageError(f"gpus={gpus} names a card twice, and a card runs one trial at a time. Name it once.")
    return cards


def local_runners(kind: str, gpus: str | None, keeps_workers: bool) -> list[GpuRunner]:
    return [GpuRunner(kind, card, keeps_workers) for card in ([None] if gpus is None else choose_cards(gpus))]
