"""The CPU that code is compiled for, and whether code for another one can run here."""

import functools
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from jitstride._runtime.lazy import binding

PRECOMPILE_VARIABLE = "JITSTRIDE_PRECOMPILE"
SHIPPED = Path(__file__).resolve().parents[1] / "_precompiled"
WITHOUT_AVX512 = "avx2"  # a value of that variable, and the file that marks such a build
# All that our code gains from. Leaving out the rest lets one maker's CPU run code for another's.
_USED_X86_FEATURES = (
    *("64bit", "cmov", "cx8", "cx16", "fxsr", "mmx", "sahf", "crc32", "xsave", "popcnt", "lzcnt"),
    *("sse", "sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "bmi", "bmi2", "movbe"),
    *("avx", "avx2", "fma", "f16c", "evex512"),
    *("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"),
)


class Target(NamedTuple):
    """LLVM's names for a platform, for the CPU to tune for, and for its features, as `+a,-b`."""

    triple: str
    cpu: str
    features: str
    is_portable: bool  # the features say all that the code needs, whatever the CPU's name

    @property
    def platform(self) -> str:
        """The triple less its vendor and the system's version, which change nothing in our code."""
        architecture, *rest = self.triple.split("-")
        system = (re.sub(r"[\d.]+$", "", part).replace("macosx", "darwin") for part in rest[1:])
        return "-".join([architecture.replace("arm64", "aarch64"), *system])

    def enabled(self) -> set[str]:
        """Return the features that code may use. Only LLVM 18 to 21 list `evex512` with AVX-512."""
        return {name[1:] for name in self.features.split(",") if name.startswith("+")} - {"evex512"}

    def runs(self, other: "Target") -> bool:
        """Return whether code for another target runs here, with the bits of code for this one."""
        if self.platform != other.platform:
            return False
        if not (self.is_portable and other.is_portable):
            return self == other._replace(triple=self.triple)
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
        unwanted = _unwanted_prefixes()
        for feature in features:
            features[feature] &= not is_portable or feature in _USED_X86_FEATURES
            features[feature] &= not feature.startswith(unwanted)
        chosen = features.flatten()
    return Target(triple, name or binding.get_host_cpu_name(), chosen, is_portable)


def _unwanted_prefixes() -> tuple[str, ...]:
    if os.environ.get("NUMBA_ENABLE_AVX") == "0":
        return ("avx", "fma", "f16c", "evex")
    # Plans depend on the registers, so a build without AVX-512 serves only if they assume none.
    asked = os.environ.get(PRECOMPILE_VARIABLE)
    follows_build = asked != "native" and (SHIPPED / WITHOUT_AVX512).exists()
    return ("avx512", "evex") if asked == WITHOUT_AVX512 or follows_build else ()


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
