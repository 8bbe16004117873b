"""The systems that this package runs on. onnxruntime has no builds for Intel Macs, or for a newer Python."""

import platform

_SYSTEMS = {("Linux", "x86_64"), ("Linux", "aarch64"), ("Darwin", "arm64")}


def check_system() -> None:
    system, machine = platform.system(), platform.machine()
    major, minor = map(int, platform.python_version_tuple()[:2])
    if (system, machine) not in _SYSTEMS or not (3, 11) <= (major, minor) <= (3, 14):
        raise ImportError(
            "textcnn-serve needs Python 3.11 to 3.14, on Linux (x86-64 or ARM64) or on macOS with Apple silicon, "
            f"and this is Python {major}.{minor} on {system} ({machine}); "
            "use one of those, or run it in a Linux container or WSL 2"
        )
