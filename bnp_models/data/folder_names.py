"""The names of arrays in a Zarr store, where each is a folder and Windows forbids ``z::a``."""

import re

import xarray as xr

_CODES = {character: f"%{ord(character):02X}" for character in ':<>"\\|?*'}
_CHARACTERS = {code: character for character, code in _CODES.items()}
_CODE = re.compile("|".join(_CHARACTERS))


def folder_name(name: str) -> str:
    """Spell each forbidden character as a URL does."""
    return name.translate(str.maketrans(_CODES))


def restore_names(idata: xr.DataTree) -> xr.DataTree:
    """Undo `folder_name` in a result that was opened from a store, in place. Return the result."""
    for group in idata.children.values():
        coded = [name for name in map(str, {*group.variables, *group.dims}) if _CODE.search(name)]
        if coded:
            names = {name: _CODE.sub(lambda code: _CHARACTERS[code[0]], name) for name in coded}
            group.dataset = group.to_dataset().rename(names)
    return idata
