"""The CPU that code is compiled for, and whether code for another one can run here."""

import functools
import os
from typing import Any, NamedTuple

from jitstride._runtime.lazy import binding

PRECOMPILE_VARIABLE = "JITSTRIDE_PRECOMPILE"
# All that our code gains from. Leaving out the rest lets one maker's CPU run code for another's.
_USED_X86_FEATURES = (
    *("64bit", "cmov", "cx8", "cx16", "fxsr", "mmx", "sahf", "crc32", "xsave", "popcnt", "lzcnt"),
    *("sse", "sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "bmi", "bmi2", "movbe"),
    *("avx", "avx2", "fma", "f16c", "evex512"),
    *("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl", "avx512vbmi"),
)


class Target(NamedTuple):
    """LLVM's names for a platform, for the CPU to tune for, and for its features, as `+a,-b`."""

    triple: str
    cpu: str
    features: str
    is_portable: bool  # the features say all that the code needs, whatever the CPU's name

    def enabled(self) -> set[str]:
        """Return the features that code may use."""
        return {name[1:] for name in self.features.split(",") if name.startswith("+")}

    def runs(self, other: "Target") -> bool:
        """Return whether code for another target runs here, with the bits of code for this one."""
        if not (self.is_portable and other.is_portable and self.triple == other.triple):
            return self == other
        ours, theirs = self.enabled(), other.enabled()
        return theirs <= ours and "fma" not in ours - theirs


@functools.cache
def host() -> Target:
    """Return this machine's target, or the one that Numba's variables ask for."""
    triple, name = binding.get_process_triple(), os.environ.get("NUMBA_CPU_NAME")
    chosen = os.environ.get("NUMBA_CPU_FEATURES", "" if name == "generic" else None)
    is_portable = triple.startswith("x86_64") and name is None and chosen is None
    if chosen is None:
        try:
            features = binding.get_host_cpu_features()
        except RuntimeError:
            features, is_portable = binding.FeatureMap(), False
        for feature in features:
            features[feature] &= not is_portable or feature in _USED_X86_FEATURES
            features[feature] &= not feature.startswith(_unwanted_prefixes())
        chosen = features.flatten()
    return Target(triple, name or binding.get_host_cpu_name(), chosen, is_portable)


def _unwanted_prefixes() -> tuple[str, ...]:
    if os.environ.get("NUMBA_ENABLE_AVX") == "0":
        return ("avx", "fma", "f16c", "evex")
    return ("avx512", "evex") if os.environ.get(PRECOMPILE_VARIABLE) == "avx2" else ()


@functools.cache
def cpu_has(feature: str) -> bool:
    """Return whether compiled code may use a feature, by LLVM's name for it."""
    if host().triple.startswith(("aarch64", "arm64")):
        return feature == "neon"
    return feature in host().enabled()


def checks_bounds() -> bool:
    """Return whether every array access is to be checked."""
    return os.environ.get("NUMBA_BOUNDSCHECK", "0") not in ("", "0")


def new_machine() -> Any:
    """Return LLVM's description of `host()`, for code that is loaded into this process."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    triple, cpu, features, _ = host()
    reloc = "static" if triple.startswith("x86") else "pic" if "powerpc" in triple else "default"
    target = binding.Target.from_triple(triple)
    return target.create_target_machine(cpu, features, 3, reloc, "jitdefault", jit=True)
