"""A stand-in for AMD's ROCm images, which JAX's real plugin can be loaded against.

It follows https://github.com/ROCm/TheRock at the tag therock-7.14: the packages and variables of
dockerfiles/rocm_runtime.Dockerfile, the links that install_rocm_packages.sh makes, and the private
system libraries of docs/development/dependencies.md. The libraries have the names, symbols and
symbol versions that the plugin's wheels ask for, and compute nothing.
"""

import re
import subprocess
from collections import defaultdict

from uv import find_uv_bin

from oddout.run.images.recipe import locked_jax_versions

RELEASES = {"rocm7": "7.14.0", "rocm10": "10.1.0"}
CORE = "opt/rocm/core"
# AMD's image has pip, but neither venv nor a loader path for ROCm.
DOCKERFILE = """
FROM {base}
RUN rm -f /usr/local/bin/python* /usr/local/bin/pip* && apt-get update \\
    && apt-get purge -y --autoremove python3-venv \\
    && apt-get install -y --no-install-recommends ca-certificates curl gpg build-essential \\
        libelf1 libnuma1 libunwind8 libncurses6 perl file python3 python3-dev python3-pip kmod \\
    && rm -rf /var/lib/apt/lists/*
COPY {core} /{core}
RUN for name in bin lib include libexec share; do ln -s /{core}/$name /opt/rocm/$name; done
ENV ROCM_PATH=/opt/rocm PATH=/opt/rocm/bin:$PATH
"""
_OF_THE_SYSTEM = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")
_SYSDEPS = [f"librocm_sysdeps_{name}" for name in ("drm.so.2", "drm_amdgpu.so.1", "numa.so.1")]
_HSA, _HIP = "libhsa-runtime64.so.1", "libamdhip64.so.7"
# What each links, in the order of building. Every other library links HIP.
_LINKS = {**{name: [] for name in _SYSDEPS}, _HSA: _SYSDEPS, _HIP: [_HSA]}
_LINKS |= {"librocblas.so.5": [_HIP], "librocsolver.so.0": ["librocblas.so.5"]}
# Symbols without a version do not name their library.
_PREFIXES = {
    "rocprofiler": "librocprofiler-sdk.so.1",
    "nccl": "librccl.so.1",
    "hipblasLt": "libhipblaslt.so.1",
    "hipblaslt": "libhipblaslt.so.1",
    "hipblas": "libhipblas.so.3",
    "hipfft": "libhipfft.so.0",
    "hipsolver": "libhipsolver.so.1",
    "hipsparse": "libhipsparse.so.4",
    "miopen": "libMIOpen.so.1",
    "rocblas": "librocblas.so.5",
    "rocsolver": "librocsolver.so.0",
    "hip": _HIP,
}
# Like the real one it opens the driver's file first. Then it answers hipErrorNoDevice.
_BODIES = {
    "hipInit": """
        int opened = open("/dev/kfd", O_RDWR) >= 0;
        dprintf(2, "stand-in hipInit: /dev/kfd %s for uid %d\\n", opened ? "opens" : "is closed",
                getuid());
        return 100;
    """,
    "hipGetDeviceCount": "return 100;",
}


def install_plugin(folder, toolkit):
    version = locked_jax_versions()[-1]
    wheels = [f"jax-{toolkit}-{part}=={version}" for part in ("plugin", "pjrt")]
    options = ["--quiet", "--no-deps", "--python-version=3.12", f"--target={folder}"]
    subprocess.run([find_uv_bin(), "pip", "install", *options, *wheels], check=True)


def linked_symbols(plugin_folder):
    """ROCm's library -> symbol version, or "" -> the symbols that the plugin takes from it."""
    libraries = defaultdict(lambda: defaultdict(set))
    for binary in plugin_folder.rglob("*.so"):
        for name in re.findall(r"NEEDED.*\[(.+)\]", _output("readelf", "-d", binary)):
            libraries[name].setdefault("", set())
        owners = {}
        for block in _output("readelf", "-VW", binary).split("File: ")[1:]:
            owners |= dict.fromkeys(re.findall(r"Version: (\d+)\n", block), block.split()[0])
        symbols = _output("readelf", "--dyn-syms", "-W", binary)
        for name, version, number in re.findall(r"UND (\w+)(?:@(\S+) \((\d+)\))?", symbols):
            by_prefix = (file for prefix, file in _PREFIXES.items() if prefix in name)
            if owner := owners.get(number) or next(by_prefix, None):
                libraries[owner][version].add(name)
    return {name: found for name, found in libraries.items() if not _OF_THE_SYSTEM.match(name)}


def write_rocm(root, libraries, toolkit):
    core = root / CORE
    for name in ("bin", "lib/rocm_sysdeps/lib", "include", "libexec", "share", ".info"):
        (core / name).mkdir(parents=True)
    (core / ".info/version").write_text(f"{RELEASES[toolkit]}\n")

    def place(name):
        return core / ("lib/rocm_sysdeps/lib" if "sysdeps" in name else "lib") / name

    for name in dict.fromkeys([*_LINKS, *libraries]):
        versions = libraries[name]
        source = "#include <fcntl.h>\n#include <stdio.h>\n#include <unistd.h>\n" + "".join(
            f"long {symbol}() {{ {_BODIES.get(symbol, 'return 0;')} }}\n"
            for symbol in set().union(*versions.values())
        )
        script = root / "versions.map"
        nodes = (f"{v} {{ {'; '.join(names)}; }};" for v, names in versions.items() if v)
        script.write_text("".join(nodes) or "{ *; };")
        linker = f"-Wl,-soname,{name},--version-script,{script},--no-as-needed"
        command = ["gcc", "-shared", "-fPIC", "-o", place(name), linker]
        command += ["-Wl,-rpath,$ORIGIN:$ORIGIN/rocm_sysdeps/lib"]
        command += [*map(place, _LINKS.get(name, [_HIP])), "-xc", "-"]
        subprocess.run(command, input=source, text=True, check=True)


def _output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout
