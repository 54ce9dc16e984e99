"""Names for ARM cores, which /proc/cpuinfo gives only as an implementer and a part number."""

IMPLEMENTERS = {0x41: "ARM", 0x42: "Broadcom", 0x43: "Cavium", 0x46: "Fujitsu", 0x48: "HiSilicon"}
IMPLEMENTERS |= {0x4E: "NVIDIA", 0x51: "Qualcomm", 0x61: "Apple", 0x6D: "Microsoft", 0xC0: "Ampere"}

PARTS = {
    (0x41, 0xD03): "Cortex-A53",
    (0x41, 0xD05): "Cortex-A55",
    (0x41, 0xD07): "Cortex-A57",  # Jetson Nano, TX1 and TX2
    (0x41, 0xD08): "Cortex-A72",  # Graviton
    (0x41, 0xD0B): "Cortex-A76",
    (0x41, 0xD0C): "Neoverse-N1",  # Graviton2, Ampere Altra
    (0x41, 0xD40): "Neoverse-V1",  # Graviton3
    (0x41, 0xD41): "Cortex-A78",
    (0x41, 0xD42): "Cortex-A78AE",  # Jetson Orin
    (0x41, 0xD49): "Neoverse-N2",
    (0x41, 0xD4F): "Neoverse-V2",  # Grace, Graviton4
    (0x41, 0xD80): "Cortex-A520",
    (0x41, 0xD81): "Cortex-A720",
    (0x41, 0xD83): "Neoverse-V3AE",  # Jetson Thor
    (0x41, 0xD84): "Neoverse-V3",
    (0x41, 0xD85): "Cortex-X925",  # GB10's performance cores
    (0x41, 0xD87): "Cortex-A725",  # GB10's efficiency cores
    (0x41, 0xD8E): "Neoverse-N3",
    (0x43, 0x0AF): "ThunderX2",
    (0x46, 0x001): "A64FX",
    (0x48, 0xD01): "TaiShan-v110",
    (0x4E, 0x003): "Denver 2",  # Jetson TX2
    (0x4E, 0x004): "Carmel",  # Jetson Xavier
    (0x4E, 0x010): "Olympus",  # Vera
    (0x51, 0x001): "Oryon",
    (0x6D, 0xD49): "Cobalt 100",
    (0xC0, 0xAC3): "AmpereOne",
    (0xC0, 0xAC4): "AmpereOne AC04",
}


def core_name(implementer: int, part: int) -> str:
    maker = IMPLEMENTERS.get(implementer, f"Implementer {implementer:#04x}")
    return f"{maker} {PARTS.get((implementer, part), f'part {part:#05x}')}"
