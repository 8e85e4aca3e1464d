"""A file of people and their passkeys' public keys, as `sayso people passkeys` writes it."""

import os
from pathlib import Path

from sayso import strict_json
from sayso.errors import ConfigError, Invalid

Passkeys = dict[str, list[str]]  # by username: COSE keys, in base64url


def load(path: str | os.PathLike[str]) -> Passkeys:
    try:
        document = strict_json.load_object(Path(path).read_bytes(), str(path))
    except OSError as fault:
        raise ConfigError(f"Cannot read {path}: {fault.strerror}.") from None
    except Invalid as fault:
        raise ConfigError(str(fault)) from None
    match document:
        case {"format": 1, "passkeys": dict(people)} if all(
            map(_is_a_list_of_text, people.values())
        ):
            keys = [key for each in people.values() for key in set(each)]
            if len(set(keys)) < len(keys):  # one person would count as two
                raise ConfigError(f"{path} gives one passkey to two people.")
            return people
    raise ConfigError(f"{path} does not hold passkeys. Write it with `sayso people passkeys`.")


def _is_a_list_of_text(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)
