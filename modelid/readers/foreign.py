"""Name the formats that users bring but modelid cannot read, and say what to supply instead."""

import re

_SUPPLY = "supply a PyTorch profiler trace (export_chrome_trace, with record_shapes=True)"
_JAX_SUPPLY = f"{_SUPPLY}, or TraceLens's unified_perf_summary of this profile"
_UNPACK = "unpack it, or compress it with gzip"

_BY_MAGIC = (
    (b"version https://git-lfs", "a Git LFS pointer, not the file itself; run `git lfs pull`"),
    (b"NVIDIA Tegra Profiler", f"an Nsight Systems report; {_SUPPLY}"),
    (b"NVR\0", f"an Nsight Compute report; {_SUPPLY}"),
    (b"\x28\xb5\x2f\xfd", f"compressed with zstd; {_UNPACK}"),
    (b"\xfd7zXZ\0", f"compressed with xz; {_UNPACK}"),
    (b"BZh", f"compressed with bzip2; {_UNPACK}"),
    (b"7z\xbc\xaf", f"a 7-Zip archive; {_UNPACK}"),
    (b"\xd0\xcf\x11\xe0", "an xls or password-protected workbook; save it as plain xlsx or CSV"),
    (b"PAR1", "a Parquet file; save the op table as CSV, or pass it as a DataFrame"),
    (
        (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"),
        f"a Python pickle, which is never loaded; {_SUPPLY}",
    ),
)
_BY_CONTENT = (
    (
        rb"\A\n[\s\S]{1,24}?/(?:host|device):|\A\n[\s\S]{1,24}?Task Environment",
        f"a JAX XPlane profile; {_JAX_SUPPLY}",
    ),
    (rb'"/(?:host|device):(?:CPU|GPU|TPU)|"hlo_(?:op|module)"', f"a JAX (XPlane) trace; {_JAX_SUPPLY}"),
    (
        rb"rocprofiler-sdk|rocpd_|\b(?:BeginNs|TotalDurationNs|Kernel_Name|KernelName)\b",
        f"rocprof output; {_SUPPLY}",
    ),
    (
        rb"CUPTI_ACTIVITY_KIND|\bStringIds\b|Total Time \(ns\)|==PROF==|NVTX_EVENTS",
        f"an Nsight export; {_SUPPLY}",
    ),
    (rb"\ASQLite format 3\0", f"an SQLite database, as Nsight Systems and rocprof write; {_SUPPLY}"),
    (
        rb"\A[\s\S]{0,40}?(?:\n\x050\.0\.\d|-chakra\.)[^\"]",
        "a Chakra protobuf trace; supply the JSON it was made from",
    ),
    (rb"(?i)\A\s*<(?:!doctype html|html)", "a web page, not a trace; download the raw file"),
)
_BY_SUFFIX = (
    ((".xplane.pb",), f"a JAX XPlane profile; {_JAX_SUPPLY}"),
    ((".nsys-rep", ".qdrep", ".qdstrm"), f"an Nsight Systems report; {_SUPPLY}"),
    ((".ncu-rep",), f"an Nsight Compute report; {_SUPPLY}"),
    ((".rpd", ".rocpd"), f"rocprof output; {_SUPPLY}"),
    ((".pftrace", ".perfetto-trace", ".perfetto"), f"a Perfetto protobuf trace; {_SUPPLY}"),
)
SUFFIXES = tuple(suffix for suffixes, _ in _BY_SUFFIX for suffix in suffixes)
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a]")


def describe(head: bytes, file_name: str) -> str | None:
    """What a file that could not be read is, from its first bytes or, failing that, its suffix."""
    for magic, description in _BY_MAGIC:
        if head.startswith(magic):
            return description
    for pattern, description in _BY_CONTENT:
        if re.search(pattern, head):
            return description
    for suffixes, description in _BY_SUFFIX:
        if file_name.lower().removesuffix(".gz").endswith(suffixes):
            return description
    # A Perfetto trace is a run of packets, each in field 1 of the outer message.
    if head.startswith(b"\n") and is_binary(head):
        return f"a Perfetto protobuf trace; {_SUPPLY}"
    return None


def is_binary(head: bytes) -> bool:
    return _CONTROL_BYTE.search(head, 0, 1024) is not None
