"""Units, as each format spells them. Within the package they are OME's symbols."""

from typing import NamedTuple


class _Unit(NamedTuple):
    name: str
    size: float
    """In metres or seconds."""
    aliases: tuple[str, ...] = ()


_UNITS = {
    "Å": _Unit("angstrom", 1e-10, ("Angstrom", "ångström")),
    "nm": _Unit("nanometer", 1e-9),
    "µm": _Unit("micrometer", 1e-6, ("um", "micron", "\\u00B5m", "\u03bcm")),
    "mm": _Unit("millimeter", 1e-3),
    "cm": _Unit("centimeter", 1e-2),
    "in": _Unit("inch", 0.0254),
    "m": _Unit("meter", 1),
    "µs": _Unit("microsecond", 1e-6, ("us", "usec")),
    "ms": _Unit("millisecond", 1e-3, ("msec",)),
    "s": _Unit("second", 1, ("sec",)),
    "min": _Unit("minute", 60),
    "h": _Unit("hour", 3600, ("hr",)),
}
UNKNOWN = "pixel"


def symbol(spelling: object) -> str:
    """Anything unrecognised counts as no unit, so no free text travels this way."""
    for key, unit in _UNITS.items():
        names = (unit.name, *unit.aliases)
        if spelling in (key, *names, *(name + "s" for name in names)):
            return key
    return UNKNOWN


def long_name(unit: str) -> str:
    return _UNITS[unit].name if unit in _UNITS else UNKNOWN


def ascii_symbol(unit: str) -> str:
    return unit if unit.isascii() else _UNITS[unit].aliases[0]


def convert(value: float, unit: str, wanted: str) -> float:
    """A value with no unit stays as it is."""
    is_known = unit in _UNITS and wanted in _UNITS and unit != wanted
    return value * _UNITS[unit].size / _UNITS[wanted].size if is_known else value
