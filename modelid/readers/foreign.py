"""Name the formats that users bring but modelid cannot read, and say what to supply instead."""

import re

_SUPPLY = "supply a PyTorch profiler trace (export_chrome_trace, with record_shapes=True)"
_NSIGHT_SUPPLY = "supply the output of `nsys export --type sqlite` or `nsys stats --report cuda_gpu_kern_sum`"
_ROCPROF_SUPPLY = "supply the database, JSON or CSV of `rocprofv3 --kernel-trace`, or rocprof's results.csv"
_COPY_AGAIN = "copy it again in binary mode"

_BY_MAGIC = (
    (b"version https://git-lfs", "a Git LFS pointer, not the file itself; run `git lfs pull`"),
    (b"NVR\0", f"an Nsight Compute report; {_NSIGHT_SUPPLY}"),
    (b"7z\xbc\xaf", "a 7-Zip archive; unpack it"),
    (b"\xd0\xcf\x11\xe0", "an xls or password-protected workbook; save it as plain xlsx or CSV"),
    (b"PAR1", "a Parquet file; save the op table as CSV, or pass it as a DataFrame"),
    (
        (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"),
        f"a Python pickle, which is never loaded; {_SUPPLY}",
    ),
)
_BY_CONTENT = (
    (
        rb'"(?:averageMs|(?:end)?[cC]omputeMs)"\s*:|\A\s*\{\s*"Layers"\s*:',
        "trtexec's JSON, which has no kernels and no ops; run trtexec under `nsys profile`, and "
        f"{_NSIGHT_SUPPLY}",
    ),
    (
        rb'"/(?:host|device):(?:CPU|GPU|TPU)|"hlo_(?:op|module)"',
        "a JAX trace for a viewer, which has no shapes; supply the .xplane.pb that was written beside it",
    ),
    (rb"==PROF==|\"Metric Name\",", f"Nsight Compute's metrics; {_NSIGHT_SUPPLY}"),
    (rb"rocprofiler-sdk|\b(?:BeginNs|Start_Timestamp|KernelName)\b", f"rocprof output; {_ROCPROF_SUPPLY}"),
    (
        rb"Total Time \(ns\)|Start \(ns\)|CUPTI_ACTIVITY_KIND|\bStringIds\b|NVTX_EVENTS",
        f"Nsight Systems output without a table of kernels; {_NSIGHT_SUPPLY}",
    ),
    (
        rb"\A[\s\S]{0,40}?(?:\n\x050\.0\.\d|-chakra\.)[^\"]",
        "a Chakra protobuf trace; supply the JSON it was made from",
    ),
    (rb"(?i)\A\s*<(?:!doctype html|html)", "a web page, not a trace; download the raw file"),
)
_BY_SUFFIX = (
    ((".xplane.pb",), f"not an XPlane profile, or a damaged one; {_COPY_AGAIN}"),
    ((".nsys-rep", ".qdrep"), "an Nsight Systems report; export it with `nsys export --type sqlite`"),
    ((".qdstrm",), "an unfinished Nsight Systems report; convert it with QdstrmImporter, and export that"),
    ((".ncu-rep",), f"an Nsight Compute report; {_NSIGHT_SUPPLY}"),
    ((".rpd", ".rocpd"), f"not a ROCm database, or a damaged one; {_COPY_AGAIN}"),
    ((".pftrace",), f"a Perfetto protobuf trace; {_ROCPROF_SUPPLY}"),
    ((".perfetto-trace", ".perfetto"), f"a Perfetto protobuf trace; {_SUPPLY}"),
)
# In the first line of kernel_details.csv, op_summary.csv and op_statistic.csv.
_ASCEND_HEADING = re.compile(
    rb'(?i)[^\r\n]*?[,;\t]"?(?:Accelerator Core|Task Duration ?\(us\)|Core Type)"?[,;\t\r\n]'
)
SUFFIXES = tuple(suffix for suffixes, _ in _BY_SUFFIX for suffix in suffixes)
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a]")


def describe_look_alike(head: bytes) -> str | None:
    """What a file is that has an op table's headings, though its rows are an Ascend NPU's kernels."""
    if _ASCEND_HEADING.match(head):
        return "a table of Ascend's profiler; supply its trace_view.json, recorded with record_shapes=True"
    return None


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
    """Whether the first kilobyte has a control byte that text would not have."""
    return _CONTROL_BYTE.search(head, 0, 1024) is not None


# The keys that profilers write in JSON, and no model's config does.
TRACE_KEYS = frozenset({"traceEvents", "schemaVersion", "nodes", "ph", "rocprofiler-sdk-tool"})


def has_trace_keys(text: str) -> bool:
    """Whether JSON, or its start, has one of `TRACE_KEYS`."""
    return bool(re.search(rf'"(?:{"|".join(TRACE_KEYS)})"\s*:', text))
