"""Builds exported C for small processors, and counts its instructions in QEMU.

On Debian: apt install gcc-arm-none-eabi qemu-system-arm gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf qemu-user
"""

import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
EXAMPLE = HERE.parent / "examples" / "device"
CORES = {"m4": ["-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"], "m0": ["-mcpu=cortex-m0plus"]}
RV32_CALLS = 3
RV32_MAIN = """
#include "brain.h"
#include "rows.h"
void _start(void) {
    brain_action action[BRAIN_ACTION_SIZE];
    int code = 0;
    for (int i = 0; i < CALLS; i++) code |= brain_policy(rows[7 * i], NULL, action);
    __asm__ volatile("mv a0, %0; li a7, 93; ecall" : : "r"(code) : "a0", "a7");
}
"""


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, input="")
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


def on_cortex(folder, core, *arguments):
    """What the firmware made of those sources and flags prints. An M0+'s code runs as it is on the emulated M4."""
    sizes = "-Wl,--gc-sections,--defsym=flash_size=4M,--defsym=ram_size=4M,--defsym=stack_size=256K"
    bare = ["-nostartfiles", "--specs=nano.specs", "--specs=rdimon.specs", sizes, "-T", EXAMPLE / "firmware.ld"]
    run(
        folder,
        "arm-none-eabi-gcc",
        "-O2",
        "-I.",
        *CORES[core],
        *bare,
        EXAMPLE / "startup.c",
        *arguments,
        "-lm",
        "-o",
        "elf",
    )
    quiet = ["-nic", "none", "-display", "none", "-monitor", "none", "-serial", "none", "-semihosting"]
    return run(folder, "qemu-system-arm", "-machine", "mps2-an386", "-icount", "shift=0", *quiet, "-kernel", "elf")


def instructions(exported, core, rows, updates=0):
    """The mean count for each function of an export whose prefix is `brain`, on observations [n, numbers]."""
    source, folder = exported.paths[0], exported.paths[0].parent
    text = ",\n".join("{" + ", ".join(map(repr, row)) + "}" for row in rows.tolist())
    (folder / "rows.h").write_text(
        f"enum {{ ROWS = {len(rows)} }};\nstatic const brain_obs rows[][BRAIN_OBS_SIZE] = {{{text}}};\n"
    )
    if core != "rv32":
        counts = on_cortex(folder, core, HERE / "counter.c", source, *[f"-DUPDATES={updates}"] * bool(updates))
        return dict(zip(("policy", "act", "observe", "update"), map(int, counts.split()), strict=False))
    (folder / "main.c").write_text(RV32_MAIN)
    flags = ["-O2", "-march=rv32imc", "-mabi=ilp32", "--specs=picolibc.specs", f"-DCALLS={RV32_CALLS}", "-mno-relax"]
    run(folder, "riscv64-unknown-elf-gcc", *flags, "-c", "main.c", source)
    library = run(folder, "riscv64-unknown-elf-gcc", "-march=rv32im", "-mabi=ilp32", "-print-libgcc-file-name").strip()
    libc = "/usr/lib/picolibc/riscv64-unknown-elf/lib/rv32im/ilp32/libc.a"
    run(
        folder,
        "riscv64-unknown-elf-ld",
        "-melf32lriscv",
        "--no-relax",
        "main.o",
        f"{source.stem}.o",
        libc,
        library,
        "-o",
        "elf",
    )
    run(folder, "qemu-riscv32", "-singlestep", "-d", "exec,nochain", "-D", "trace", "elf")
    return {"policy": (folder / "trace").read_bytes().count(b"\n") // RV32_CALLS}
