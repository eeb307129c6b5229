"""Compilers for the firmware. A test whose tools are absent is skipped, and says which to install."""

import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
FIRMWARE = HERE.parents[2] / "firmware_protocol" / "firmware"
SOURCES = sorted((FIRMWARE / "src").glob("*.c"))
STRICT_C99 = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]
ARDUINO = Path("/usr/share/arduino/hardware/arduino/avr")


def run(*words, folder=None):
    done = subprocess.run(list(map(str, words)), cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def need_compiler(folder, what, flags, header="stdlib.h"):
    """Skips unless a trivial program that uses these flags and this header builds and runs."""
    (folder / "probe.c").write_text(f"#include <{header}>\nint main(void) {{ return 0; }}\n")
    if not shutil.which("cc"):
        pytest.skip("no C compiler; install gcc")
    for words in (["cc", "probe.c", "-o", "probe", *flags], [folder / "probe"]):
        if subprocess.run(words, cwd=folder, capture_output=True).returncode:
            pytest.skip(f"the C compiler has no {what}")


def build_sketch(folder, mcu="atmega328p", variant="standard"):
    """Builds the example against the real Arduino core, with the IDE's flags."""
    if not (shutil.which("avr-g++") and ARDUINO.exists()):
        pytest.skip("no Arduino tools; install gcc-avr, avr-libc and arduino-core-avr")
    core = ARDUINO / "cores" / "arduino"
    flags = [f"-mmcu={mcu}", "-Os", "-DF_CPU=16000000L", "-DARDUINO=10819", "-ffunction-sections"]
    flags += ["-fdata-sections", f"-I{FIRMWARE / 'src'}", f"-I{core}", f"-I{ARDUINO / 'variants' / variant}"]
    cpp = ["avr-g++", *flags, "-std=gnu++11", "-fno-exceptions", "-fno-threadsafe-statics", "-c"]
    sketch = FIRMWARE / "examples" / "hobby_servos" / "hobby_servos.ino"
    run("avr-gcc", *flags, "-std=c99", "-Wall", "-Wextra", "-Werror", "-c", *SOURCES, folder=folder)
    run(*cpp, "-Wall", "-Wextra", "-Werror", "-include", "Arduino.h", "-x", "c++", sketch, folder=folder)
    wiring = ("wiring.c", "wiring_analog.c", "wiring_digital.c", "hooks.c")
    run("avr-gcc", *flags, "-c", *(core / name for name in wiring), folder=folder)
    serial = ("main.cpp", "HardwareSerial.cpp", "HardwareSerial0.cpp", "Print.cpp", "abi.cpp")
    run(*cpp, *(core / name for name in serial), folder=folder)
    run("avr-gcc", *flags, "-Wl,--gc-sections", *folder.glob("*.o"), "-lm", "-o", folder / "sketch.elf")
    return folder / "sketch.elf"
