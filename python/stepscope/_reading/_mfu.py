"""The share of a device's peak that the counted FLOPs reach."""

from __future__ import annotations

import os
import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VARIABLE = "STEPSCOPE_PEAK_TFLOPS"
_TYPES = {"float64": 0, "float32": 1, "tf32": 2, "float16": 3, "bfloat16": 3}

# Dense TFLOP/s for those types, from each maker's data sheet for that device. NVIDIA's headline
# figures are twice these, as they assume sparse weights. The first pattern that matches counts.
_PEAKS: dict[str, tuple[float | None, ...]] = {
    r"MIG|Laptop": (None, None, None, None),
    r"\bB200": (37, 75, 1100, 2250),  # NVIDIA Blackwell, for HGX
    r"\bH[12]00 NVL": (60, 60, 417.5, 835.5),  # NVIDIA H100 and H200 Tensor Core GPU
    r"\bH100 PCIe": (51.2, 51.2, 378, 756),
    r"\b(H100|G?H200)\b": (66.9, 66.9, 494.7, 989.4),
    r"\bA100\b": (19.5, 19.5, 156, 312),  # NVIDIA A100 Tensor Core GPU
    r"\bA10\b": (None, 31.2, 62.5, 125),  # NVIDIA A10
    r"\bL40S\b": (None, 91.6, 183, 362),  # NVIDIA L40S
    r"\bL4\b": (None, 30.3, 60, 121),  # NVIDIA L4 Tensor Core GPU
    r"\bT4\b": (None, 8.1, 8.1, 65),  # NVIDIA T4. It has no TF32, nor has the V100
    r"V100-SXM2": (7.8, 15.7, 15.7, 125),  # NVIDIA V100 Tensor Core GPU
    r"V100-PCIE": (7, 14, 14, 112),
    r"MI300X": (163.4, 163.4, 653.7, 1307.4),  # AMD Instinct MI300X
    r"TPU v4$": (None, None, 275, 275),  # Google Cloud's page for each TPU
    r"TPU v5 lite": (None, None, 197, 197),
    r"TPU v5p?$": (None, None, 459, 459),
    r"TPU v6 lite": (None, None, 918, 918),
}


def _given_peak(text: str, warnings: list[str]) -> float | None:
    try:
        if 0 < (peak := float(text)) < float("inf"):
            return peak
    except ValueError:
        pass
    warnings.append(f"{VARIABLE} must be a number of TFLOP/s such as 989.4, not {text!r}")
    return None


def _peak_of(hardware: dict[str, Any], warnings: list[str]) -> float | None:
    """In FLOP/s, of one rank's devices."""
    if text := os.environ.get(VARIABLE, "").strip() or str(hardware.get("peak", "")).strip():
        peak = _given_peak(text, warnings)
    else:
        name, column = str(hardware.get("device")), _TYPES.get(str(hardware.get("dtype")))
        row = next((row for pattern, row in _PEAKS.items() if re.search(pattern, name)), None)
        peak = None if row is None or column is None else row[column]
    devices = hardware.get("devices")
    return peak and 1e12 * peak * (devices if type(devices) is int and devices > 0 else 1)


def add_mfu(report: dict[str, Any]) -> None:
    problems: list[str] = []
    hardware = {str(own): own for p in report["processes"] if (own := p["flops_hardware"])}
    peaks = {_peak_of(own, problems) for own in hardware.values()}
    peak = peaks.pop() if len(peaks) == 1 else None
    report["warnings"] += dict.fromkeys(problems)
    for steps in report["steps"]:
        rate = steps["flops_per_second"]
        steps["mfu"] = rate / peak if rate and peak else None
